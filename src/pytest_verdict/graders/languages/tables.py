"""The words that bear on an answer, in one table for each language that the graders read.

An entry is a pattern with one or more alternatives on each line. In it, `#` stands for a value that
the reply names, and `~` for any fillers.
"""

from typing import NamedTuple


class Table(NamedTuple):
    signs: str = ""  # Words, parted by spaces, that show a text to be in this language.
    answer: str = ""  # "The answer" ...
    result: str = ""  # ... or a looser word for it ...
    copula: str = ""  # ... "is"
    equals: str = ""  # What must come before a number that has no cue and no unit.
    best: str = ""  # What must be said of an option that has no cue: "the most".
    chosen: str = ""  # "B is right"
    fillers: str = ""  # "about", "option"
    unit: str = ""  # What may follow a stated value ...
    ending: str = ""  # ... and then close its clause,
    predicate: str = ""  # or close one that only implies an answer.
    denial: str = ""
    doubt: str = ""  # With refusals, and what others say.
    bound: str = ""  # With whatever else makes it another value: "half of", "squared".
    either: str = ""
    both: str = ""
    turn: str = ""  # Where a new clause starts without a comma.
    reason: str = ""  # With conditions.
    circumstance: str = ""  # "in 3 days"
    therefore: str = ""
    retraction: str = ""
    aside: str = ""  # How a check, a note or an offer of help opens.
    numbers: str = ""  # Words, parted by spaces, from zero upwards.
    scales: tuple[tuple[str, int], ...] = ()  # Besides the CLDR's.
    sayings: tuple[tuple[str, str], ...] = ()  # Into symbols. Here `#` is a number, and a group.


# Prompts ask for English cues in any language, so this is part of every table.
COMMON = Table(
    answer="(?:the )?(?:final |correct )?answer",
    copula=" is",
    fillers="option|[a-z] ?=",
    denial="not|never|wrong|incorrect|[≠✗❌]|\\\\neq?",
    doubt=r"maybe|perhaps|\?",
    bound=r"""[<>≤≥≦≧±] ?#|\\[lg]eq? ?#|#\+|‰|(?:than|least|most|over|under) #
        # (?:b|tr|quadr)ill[ioó]\w+""",
    either="or",
    both="and",
    scales=(("thousand", 1000), ("million", 10**6)),
)

_JAPANESE = Table(
    answer="(?:最終的?な?|正しい)?(?:答え?|正解|正答|解答|回答)|正しい選択肢",
    result="結論|正しいも?の",
    best="最も|一番|もっとも",
    equals=".",
    copula="(?:として)?は",
    chosen="#[^ぁ-ん]{0,4}[がは](?:正解|正答|答え|正しい|最も?適[切当]|適切)|#を選[びぶん択]",
    fillers="約|およそ|合計[では]?|全部で|計|ちょうど|選択肢|ずばり|もちろん|やはり|、",
    # 14本の鉛筆 counts pencils. With no counter, as in 14の約数, it is something else.
    unit="[^ぁ-ん]{0,10}つ?(?:[くぐ]らい|ほど|ずつ|(?<=[^ 目])の[^ぁ-ん]{1,6})?",
    ending="""(?:です|でした|だ|である|で(?:あり|ござい)ます|でしょう|[にと]な(?:ります|りました|る))[ねよ]?
        だ?と(?:思います|考えられます|考えます|言えます|わかります|分かります)""",
    predicate="(?:[をがのには].{0,24}|[ぁ-てな-ん]{0,6})(?:ます|ました|です|である|だ|[るたい])",
    denial="""な(?:い|く|かっ)|ません|[ぬず]$|まい$|違[いうっえ]|誤|不正|不適|嘘|以外|除[いくき外]
        [難に]く?い|がたい|否定|却下|ダメ|×$""",
    doubt="""かも|かな|か$|たぶん|多分|おそらく|恐らく|もしかし|ひょっと|可能性|不明|不確
        [わ分]かりま?せ|[わ分]から[なず]|自信|できません|迷[いうっ]|らしい|そうです|がち|思って
        と(?:言う|いう|答える)人""",
    bound="""(?:#[^ぁ-ん]{0,5}|それ)(?:以[上下内降前]|未満|超|[弱強半余]|あまり|より|まで|から|近く|足らず)
        #[^ぁ-ん]{0,4}[をに](?:超|越|[上下]回|満た|近)|少なくとも|多くて|せいぜい
        最[大低小高]で?も?#|[数何]#|#[^ぁ-ん]{0,4}の(?:#|半分|倍|平方根|[逆約対]数|階乗|[前次])
        #(?:乗|代|台後半|台前半|数)|ルート|平方根|#[^ぁ-ん]{0,4}(?:を(?:足|加|引|[か掛]け)|で割)""",
    either="""または|又は|あるいは|或いは|もしくは|それとも|ないし|どちらか|いずれか
        (?<=#)[^ぁ-ん]{0,3}か(?![らか])""",
    both="と|や|および|及び|そして|・",
    turn="(?<=なく)|(?<=ので)(?!す)|(?<=ため)|(?<=ですが)|(?<=[るすく]と)(?![思考言い])",
    reason="""なぜなら|ので$|ため(?:です)?$|[るただすい]から(?:です)?$
        (?:れば|なら|たら|[るすく]と)$""",
    circumstance="#[^ぁ-ん]{0,4}(?:で(?![すしあ])|あたり|につき)",
    therefore="したがって|従って|よって|ゆえに|つまり|以上(?:より|から)|結局|しかし|でも|ただ",
    retraction="""(?:^|、)(?:いや|いい?え|あっ?、)|訂正|冗談|間違え|失礼しました|すみません|待って
        正しくは|本当は|実際に?は|(?:これ|それ)は(?:誤|間違|違|嘘)""",
    aside="検算|確認|確かめ|補足|ちなみに|なお|参考|注|※|(?:その)?[他残]|ほかの|ご[不質]|何か|お役",
    scales=(("十", 10), ("百", 100), ("千(?![米克瓦卡帕焦伏赫])", 1000), ("ダース", 12)),
    sayings=(
        ("#(?:と|・)#分の#", r"(\1+\3/\2)"),
        ("#分の#", r"\2/\1"),
        ("(?:マイナス|負の|氷点下|零下|[▲△]) ?#", r"-\1"),
        ("# ?パーセント", r"\1%"),
        ("#割#分", r"(10*\1+\2)%"),
        ("#割", r"(10*\1)%"),
        ("#の#乗", r"\1^\2"),
    ),
)

_CHINESE = Table(
    answer="(?:最[终終后後]|正[确確])的?(?:答案|[选選][项項]|[结結]果)|答案|[回解]?答",
    result="[结結][论論]",
    best="最",
    equals=".",
    copula="(?:[应應][该該当當]?|就)?(?:是|[为為]|[选選][择擇]?|等[于於])",
    chosen="""[选選][择擇]?~#
        #(?:[选選]?[项項])?(?:才?是)?(?:最)?(?:正[确確]|[对對]的|符合|合适)(?:的?(?:答案|[选選][项項]))?""",
    fillers="大?[约約][为為是]?|[一总總]?共有?|正好|[选選][项項]",
    unit=r"\w{0,7}",
    predicate=".*",
    denial="""不(?![过過难難同变變])|[没沒未无無]|非(?![常洲])|[错錯误誤]|排除|除了|以外|才怪
        否[认認定]""",
    doubt="""可能|也[许許]|或[许許]|大概|恐怕|好像|似乎|[吗嗎吧]$|不(?:知道|[确確]定|清楚)|[无無]法
        是否|[难難][以说說]|有人|很多人|以[为為]|据说|據說""",
    bound=r"""至[少多]|最[少多]~#|起[码碼]|[大小高低多少][于於]|超[过過]|不[到足]|接?近#|[几幾数數]#
        之[间間]|#\w{0,3}(?:以[上下内內]|出[头頭]|的(?:#|一?半|倍|平方|立方|相反|倒[数數])|半)
        #[多余餘几幾来來]|#\w{0,2}[到至]#|比#|根[号號]|次方|#折""",
    either="或者?是?|[还還]是|要[么麼]",
    both="和|[与與]|以?及|跟",
    turn="(?=而|但|所以|因此|因[为為])",
    reason="因[为為]|由[于於]|如果|假[设設如]|若",
    therefore="所以|因此|故|[综綜]上|于是|於是|那[么麼]|但|不[过過]|然而",
    retraction="""(?:^|,)\\W*(?:等等|等一下|不[对對]|不,|哦|抱歉|[对對]不起)|更正|玩笑
        [算搞弄说說][错錯]|其[实實]|[实實][际際]上""",
    aside="[验驗][证證算]|[检檢][验驗查]|注|希望|如果?(?:你|您|有|[还還])|其[他余餘它]",
    scales=(("十", 10), ("百", 100), ("千(?![米克瓦卡帕焦伏赫])", 1000), ("打", 12), ("萬", 10**4)),
    sayings=(
        ("#又#分之#", r"(\1+\3/\2)"),
        ("(?:百|100)分之#", r"\1%"),
        ("#分之#", r"\2/\1"),
        ("(?:[负負]|零下) ?#", r"-\1"),
        ("#[点點]#(?![分\\d])", r"\1.\2"),
        ("#成", r"(10*\1)%"),
        ("#的#次方", r"\1^\2"),
    ),
)

_KOREAN = Table(
    answer="(?:최종 ?)?(?:정답|해답|답변|답)",
    result="결론|(?:옳은|올바른) (?:것|선택지)",
    best="가장|제일",
    equals=".",
    copula="[은는]",
    chosen=r"#\w?[이가] (?:정답|답|맞|옳)\w*|#\w?[을를] (?:선택|고르|고릅)\w*",
    fillers="약|대략|총|모두|바로|정확히|선택지|보기",
    unit=r"[^\s]{0,6}?(?: 정도)?",
    ending="입니다|이다|다|[이]?[에예]요|이?야|임|[이가] 됩니다|이?라고 생각합니다|일 것입니다",
    predicate=r"(?: \S{1,8}){0,4}(?:니다|요|다)",
    denial="아[니닙닌님냐닐]|않|없|못|안 |틀[리린렸립]|오답|잘못|제외|말고|거짓|어렵",
    doubt=r"""아마|수도|수 있|지도|모[르릅]|불확실|확실하지|글쎄|듯|것 같|가능성|까$|사람[도들]
        알 수 없""",
    bound=r"""#\w{0,3} ?(?:이[상하내]|미만|초과|보다|까지|부터|남짓|가까이|넘|사이|반)|#여|적어도
        최[소대]한? ?#|#\w{0,3}[을를이가] 넘|#\w{0,3}의 (?:#|절반|반|\w ?배)|제곱(?!미|센|킬)|루트
        #\w{0,2}에서 #|그 이[상하]""",
    either=r"또는|혹은|아니면|(?<=#)\w{0,2}(?:이나|나|거나)(?= )|중 하나",
    both="[와과](?= )|그리고|및|이?랑|하고",
    turn="(?<=아니라)|(?<=아니고)|(?<=므로)|(?<=지만)|(?<=때문에)",
    reason="왜냐하면|때문|므로$|만약|[으다하]면$",
    circumstance=r"#\w{0,3} ?(?:동안|당|마다)",
    therefore="따라서|그러므로|그래서|결국|즉|하지만|그러나",
    retraction="(?:^|, )아니[요오]?,|잠깐|잠시만|정정|농담|죄송|실수|사실은?|실제로는",
    aside="검산|확인|참고|나머지|다른|도움|궁금|추가",
    scales=(("십", 10), ("백", 100), ("다스", 12)),
    sayings=(
        ("# ?분의 ?#", r"\2/\1"),
        ("(?:마이너스|음수|영하) ?#", r"-\1"),
        ("# ?(?:퍼센트|프로)", r"\1%"),
    ),
)

_WORDS = r"(?:[\s/-]*[^\s/-]+){0,5}"

_GERMAN = Table(
    signs="""der die das den dem des ein eine einen ist sind war hat und oder nicht kein keine nein
        ich sie wir es mit von für auf aus bei nach zu im als also aber auch noch etwa ca antwort
        lösung ergebnis richtig falsch lautet beträgt kostet insgesamt mindestens höchstens unter
        vielleicht zwischen bis weder ungefähr knapp mio mrd tsd millionen milliarde milliarden
        tausend dutzend prozent hoch drittel viertel keinesfalls niemals wahrscheinlich daher""",
    answer="""(?:(?:die|das|meine) )?(?:(?:richtige|korrekte|endgültige|finale) )?\
(?:End)?antwort""",
    result="""(?:die )?(?:richtige |korrekte )?Lösung|(?:das )?(?:End)?ergebnis
        (?:die )?(?:richtige|korrekte) (?:Option|Wahl)""",
    equals="""sondern|ist|sind|waren?|es|beträgt|ergibt|macht|bleiben|bei|von|erhalten wir
        erhält man|im Jahre?""",
    best=r"\w+ste[nr]?",
    copula=" (?:ist|lautet|beträgt)",
    chosen="""# ist (?:also |daher )?(?:die )?(?:richtig|korrekt)e?|(?:richtig|korrekt) ist ~#
        (?:wähle|nehme|entscheide mich für) ~#|ist ~# (?:die )?(?:richtig|korrekt)e?
        (?:ist|lautet) die (?:\\w+ )?(?:Antwort|Lösung) ~#""",
    fillers="""also|daher|somit|damit|demnach|folglich|etwa|ungefähr|ca\\.|circa|rund|genau
        insgesamt|eindeutig|natürlich|gleich|Antwort|Buchstabe|die|der|das|aber""",
    unit=_WORDS,
    predicate=".*",
    denial=r"""nicht\w*|kein\w*|nie(?:mals)?|weder|falsch\w*|inkorrekt|unzutreffend|außer
        (?:an)?statt
        ausgeschlossen|scheide[nt]|mitnichten|ungleich|unmöglich|kaum|Irrtum|Unsinn|alles andere""",
    doubt=r"""vielleicht|möglich\w*|eventuell|evtl|vermutlich|(?:un)?wahrscheinlich|wohl|könnten?|ob
        unsicher|unklar|unbekannt|weiß (?:\w+ )?nicht|nicht sicher|angeblich|(?:viele|manche) \w+en
        dachte|bezweifle|wäre|würde""",
    bound=r"""(?:mehr|weniger|größer|kleiner|höher|niedriger) als|mindestens|höchstens|m[ia][nx]imal
        (?:über|unter|ab|bis(?: zu)?|zwischen|fast|knapp|beinahe|hoch|mal|durch|plus) ~#|\w+fache
        Doppelte|Hälfte|Wurzel|Quadrat|# (?!Mittel|Titel|Kapitel|Beutel)\w+tel|\w+tel von
        # (?:zu \w+|und mehr|aufwärts)|(?:ober|unter)halb|Promille
        (?:üb|unt)er(?:steig|schreit)\w+""",
    either="oder|bzw|beziehungsweise|entweder|sonst|alternativ",
    both="und|sowie",
    turn="(?= (?:sondern|aber|und nicht|(?:an)?statt|weil|denn) )",
    reason=r"(?<!\w )(?<![#-])(?<!# )(?:weil|da|denn|wenn|falls)",
    circumstance="(?:in|nach|für|pro|bei|an|je|zu|mit|de[nr]) #",
    therefore="also|daher|somit|damit|deshalb|folglich|demnach|insgesamt|aber|allerdings|jedoch",
    retraction=r"""(?:^|, )(?:ach |oh )?(?:nein|Moment|warte|halt)|Korrektur|korrigiere
        Entschuldigung|verrechnet|Scherz|mein Fehler|eigentlich|in Wirklichkeit|in Wahrheit""",
    aside="""(?:zur )?(?:Probe|Kontrolle|Überprüfung)|Hinweis|ich hoffe|falls
        (?:die|alle) (?:anderen|übrigen)""",
    numbers="""null eins|eine(?=_Milli) zwei drei vier fünf sechs sieben acht neun zehn elf zwölf
        dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn zwanzig""",
    scales=(
        ("hundert", 100),
        ("Dutzend", 12),
        ("Tsd\\.?|(?-i:T)(?:EUR|CHF|USD|€)", 1000),
        ("Mill\\.|(?-i:M)(?:EUR|CHF|USD|€)", 10**6),
    ),
    sayings=(
        ("\\bein (?=Drittel|Viertel)", "1 "),
        ("# Drittel", r"\1/3"),
        ("# Viertel", r"\1/4"),
        ("minus #", r"-\1"),
        ("# Grad unter 0", r"-\1 Grad"),
        ("# Prozent\\b", r"\1%"),
        ("# hoch #", r"\1^\2"),
        ("# Komma #", r"\1.\2"),
        ("#,[-–]", r"\1"),
    ),
)

_FRENCH = Table(
    signs="""le la les un une des du de est sont et ou pas ne non il elle je nous que qui donc mais
        pour dans avec sur au aux en ce cette plus moins environ réponse résultat bonne peut entre
        soit vaut fait jamais sauf mille milliard milliards douzaines tiers virgule ni faux
        ans jours heures""",
    answer="""(?:(?:la|le|ma) )?(?:bon(?:ne)? )?réponse(?: (?:finale|correcte|exacte))?""",
    result="""(?:le résultat|la solution|résultat)(?: finale?)?|l'option correcte
        (?:le |la )?bon(?:ne)? (?:choix|option)""",
    equals="mais|est|sont|était|a|à|en|fait|font|vaut|donne|reste|obtient|obtenons|soit",
    best="(?:le|la|les) (?:plus|mieux)",
    copula=" est",
    chosen="""# est (?:donc )?(?:la bonne|correcte?|juste|exacte?)|(?:choisis|opte pour) ~#
        ^réponse ~#""",
    fillers="""donc|alors|bien|environ|approximativement|exactement|égale? à|au total|de|d'|la|le|l'
        lettre|réponse|choix""",
    unit=_WORDS,
    predicate=".*",
    denial=r"""ne|n'|pas|non|jamais|ni|aucun\w*|nullement|fau(?:x|sses?)|incorrect\w+|erroné\w*|sauf
        mauvaise?|exclu\w*|au lieu|loin d[e']|différente? d[e']|impossible|autre que|hormis""",
    doubt=r"""peut[- ]être|pourrait|serait|possible\w*|probable\w*|sans doute|éventuellement
        incertaine?|doute|sais pas|pas (?:sûre?|certaine?)|ignore|hésite|certains|beaucoup \w+ent
        pensais|inconnue?""",
    bound=r"""(?:plus|moins) (?:d[e']|que)|au (?:moins|plus)|m[ai][xn]imum|(?:sup|inf)érieure?s?
        entre|jusqu'|presque|près de|au-de(?:ssus|ssous|là)|dépass\w+|exc[èé]d\w+|à partir|double
        triple|moitié|racine|(?:au|le) (?:carré|cube)|puissance|fois #
        # (?:\w+ )?(?:à #|et (?:demie?|plus|quelques))|# \w+ièmes?|(?:tiers|quart) de
        plus (?:grande?|petite?) que|(?:\w+nte|vingts?) et #""",
    either="ou(?: bien)?|voire|sinon",
    both="et|ainsi que|soit",
    turn="(?= (?:mais|et non|et pas|au lieu|car|parce|puisque) )",
    reason=r"(?<!\w )(?<![#-])(?<!# )(?:car|parce|puisque?|comme|si|s'ils?)",
    circumstance="(?:en|pour|par|après|pendant|dans|sur|avec|les|ses) #",
    therefore="""donc|ainsi|par conséquent|au total|finalement|en conclusion|mais|cependant
        toutefois""",
    retraction="""(?:^|, )(?:ah |oh )?(?:non,|attendez|attends|pardon|désolée?)|correction|trompée?
        en fait|en réalité|je (?:corrige|plaisante)""",
    aside="vérifi\\w+|remarque|note|j'espère|n'hésite\\w*|si (?:vous|tu)|les autres",
    numbers="""zéro une?(?=_milli) deux trois quatre cinq six sept huit neuf dix onze douze treize
        quatorze quinze seize dix-sept dix-huit dix-neuf vingt""",
    scales=(("douzaines?", 12), ("dizaines?", 10), ("centaines?", 100), ("Mds", 10**9)),
    sayings=(
        ("\\bun (?=tiers|quart)", "1 "),
        ("\\b([2-9]) cents?\\b", r"\g<1>00"),
        ("# tiers", r"\1/3"),
        ("# quarts?\\b", r"\1/4"),
        ("# sur #", r"\1/\2"),
        ("(?<!au )moins #", r"-\1"),
        ("# pour ?cent\\b", r"\1%"),
        ("# virgule #", r"\1.\2"),
    ),
)

_SPANISH = Table(
    signs="""el la los las un una de del es son está hay no que por para con en se su al pero más
        menos respuesta resultado correcta opción aproximadamente quizás quizá tal vez entre tanto
        tiene sea puede ser nunca ni mil millones millón docenas unos tercios hasta casi sino
        dólares años días horas cada tienen quedan gana cuesta así entonces""",
    answer="""(?:(?:la|el|mi) )?respuesta(?: (?:final|correcta))?""",
    result="""(?:el resultado|la solución|resultado)(?: final)?|la correcta
        (?:la )?(?:opción|alternativa) correcta""",
    equals="sino|es|son|era|fue|hay|da|a|en|vale|quedan?|tiene|obtenemos",
    best="más|mejor|mayor",
    copula=" (?:es|sería|son)",
    chosen="# es (?:la )?(?:respuesta |opción )?correct[ao]|(?:elijo|escojo|me quedo con) ~#",
    fillers="""entonces|por (?:lo )?tanto|aproximadamente|alrededor de|un[oa]s|exactamente|igual a
        en total|de|la|el|opción|letra|inciso""",
    unit=_WORDS,
    predicate=".*",
    denial=r"""no|nunca|jamás|ni|tampoco|ning[uú]n\w*|fals[ao]s?|incorrect\w+|erróne\w+|equivocad\w+
        excepto|salvo|descart\w+|en (?:vez|lugar) de|lejos de|distint[ao]|diferente|imposible""",
    doubt=r"""quizás?|tal vez|a lo mejor|podría|puede (?:ser|que)|posible\w*|probable\w*|acaso|dudo
        no (?:lo )?sé|no estoy segur[ao]|(?:muchos|algunos) \w+n|pensaba|creía|desconoc\w+""",
    bound=r"""(?:más|menos) (?:de|que)|(?:al|lo) menos|como (?:mucho|máximo|mínimo)|m(?:áx|ín)imo
        entre|(?:mayor|menor|superior|inferior)(?:es)? (?:o igual )?(?:que|a|de)|hasta|casi
        (?:supera|excede)n?|a partir|por (?:encima|debajo)|cerca de|doble|triple|mitad|raíz
        (?:al|el) (?:cuadrado|cubo)|elevado|# (?:\w+ )?(?:a #|y (?:medi[oa]|pico))
        # (?:quint|sext|octav|décim)os|(?:tercio|cuarto) de|\w+nta y #""",
    either="[ouó](?: bien)?(?! sea)|si no",
    both="[ye]|así como",
    turn="(?= (?:sino|pero|y no|en (?:vez|lugar)|porque|ya que) )",
    reason=r"(?<!\w )(?<![#-])(?<!# )(?:porque|ya que|pues(?:to que)?|dado que|como(?! m)|si)",
    circumstance="(?:en|por|para|durante|tras|cada|con|l[oa]s|sus) #",
    therefore="por (?:lo )?tanto|así que|entonces|en (?:total|conclusión)|pero|sin embargo",
    retraction="""(?:^|, )(?:ah,? )?(?:no,|espera|perdón|disculpa)|corrección|corrijo|broma
        equivoqué|en realidad""",
    aside="""(?:comprob|verific)\\w+|nota|espero|no dudes?|si (?:tienes|necesitas)
        las (?:otras|demás)""",
    numbers="""cero uno un(?=_millón) dos tres cuatro cinco seis siete ocho nueve diez once doce
        trece catorce quince dieciséis diecisiete dieciocho diecinueve veinte""",
    scales=(("docenas?", 12), ("decenas?", 10), ("cientos", 100)),
    sayings=(
        ("\\bun (?=tercio|cuarto)", "1 "),
        ("# tercios?", r"\1/3"),
        ("# cuartos?", r"\1/4"),
        ("(?<!al )(?<!lo )menos #", r"-\1"),
        ("#(?: grados)? (?:bajo 0|negativos?)", r"-\1"),
        ("# por ?ciento", r"\1%"),
        ("# coma #", r"\1.\2"),
    ),
)

READ = {
    "ja": _JAPANESE,
    "zh": _CHINESE,
    "ko": _KOREAN,
    "de": _GERMAN,
    "fr": _FRENCH,
    "es": _SPANISH,
}


# Just enough of other languages to tell them from English, and to see that an answer is marked.
# Tag; "the answer"; "is"; words that deny, doubt or offer another; other common words and scales.
_ROWS = """
ar; (?:الإجابة|الجواب)(?: الصحيحة?| النهائية?)?; هي|هو; لا ليس ليست غير أو ربما خطأ;
cs; (?:správná )?odpověď; je; ne není nebo možná; jsou tisíc
da; svar(?:et)?; er; ikke eller måske; det og tusind
el; (?:η )?(?:σωστή )?απάντηση; είναι; δεν όχι ή ίσως;
fa; پاسخ|جواب; ; نیست نه یا شاید;
fi; (?:oikea )?vastaus; on; ei tai ehkä; ole noin yli alle tuhatta miljoonaa
he; ה?תשובה(?: הנכונה)?; היא; לא אינה או אולי;
hi; (?:सही )?(?:उत्तर|जवाब); ; नहीं या शायद गलत;
hu; (?:a )?(?:helyes )?válasz; ; nem vagy talán; az ezer
id; jawaban(?:nya)?(?: yang benar| akhir)?; adalah; bukan tidak atau mungkin salah; \
yang dari lebih kurang jadi ribu juta miliar
it; (?:la )?risposta(?: corretta| finale| giusta)?; è; non no oppure forse anzi sbagliata; \
il la di che sono della quindi più meno almeno circa una per mila milioni miliardi
nl; (?:het )?(?:juiste )?antwoord; is; niet geen nee misschien fout; \
het een de en van zijn dus meer dan minstens ongeveer duizend miljoen miljard
pl; (?:poprawna |prawidłowa )?odpowiedź; to|brzmi; nie lub albo może; jest ponad około mln tys
pt; (?:a )?resposta(?: correta| final| certa)?; é; não nem ou talvez errada; \
de que um uma os em mais menos pelo portanto mil milhões
ro; răspuns(?:ul)?(?: corect)?; este; nu sau poate; de mii milioane
ru; (?:правильный |окончательный |верный )?ответ; ; не нет или либо возможно может неверно ошибка;
sv; (?:rätt )?svar(?:et)?; är; inte eller kanske nej; det och tusen miljoner
sw; jibu; ni; si sio siyo au labda hapana; zaidi ya elfu
th; คำตอบ(?:ที่ถูกต้อง)?; คือ; ไม่ หรือ อาจ;
tl; (?:ang )?sagot; ay; hindi baka; mga ng libo
tr; (?:doğru )?(?:cevap|yanıt); ; değil değildir veya belki hayır yanlış; \
bir ve fazla bin milyon milyar
uk; (?:правильна )?відповідь; ; не ні або можливо;
vi; đáp án(?: đúng)?|(?:câu )?trả lời; là; không hoặc chưa sai; khoảng nghìn triệu
"""


def _table(answer: str, copula: str, denials: str, others: str) -> Table:
    nouns = "".join(letter if letter.isalpha() else " " for letter in answer)
    return Table(
        signs=f"{nouns} {copula.replace('|', ' ')} {denials} {others}",
        answer=answer,
        copula=f" ?(?:{copula or '[—–-]'})",
        denial="|".join(denials.split()),
    )


_CELLS = ([cell.strip() for cell in row.split(";")] for row in _ROWS.strip().splitlines())
UNREAD = {tag: _table(*cells) for tag, *cells in _CELLS}
