"""Any language as the multilingual model reads it, with a small table of asides for some."""

import re
import unicodedata
from decimal import MAX_EMAX, Decimal, localcontext
from typing import NamedTuple

from pytest_verdict.judges.local import english
from pytest_verdict.judges.local.english import NO, TAG, YES, without_markup
from pytest_verdict.judges.local.statements import Reading

_CITATION = re.compile(r"\[\^?\d{1,3}\]")
# As in "以下の通りです。", which does the work of a colon.
_AS_FOLLOWS = re.compile(
    r"、?(?:主に)?(?:以下|次|下記)の(?:通り|とおり|よう|\d*つ?の?[点理])[^、。]{0,20}。$"
)
_SIGNS = str.maketrans(
    {"’": "'", "✓": " yes ", "✔": " yes ", "✗": " no ", "✘": " no ", "❌": " no "}
)

_POWERS = {1: "十", 2: "百백", 3: "千천", 4: "万萬만", 8: "億亿억", 12: "兆"}
_SCALES = {scale: power for power, scales in _POWERS.items() for scale in scales}
_SCALE = f"[{''.join(_SCALES)}]"
_WHOLE = r"\d{1,3}(?:[., ']\d{3}(?!\d))+|\d+"
_NUMBER = rf"(?:{_WHOLE})(?:[.,]\d+)?"
_FIGURE = re.compile(rf"{_NUMBER}(?:{_SCALE}{{1,2}}{_NUMBER}){{0,6}}{_SCALE}{{0,2}}")
_PART = re.compile(rf"(?P<whole>{_WHOLE})(?:[.,](?P<fraction>\d+))?|{_SCALE}")

_HAN_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_HAN = "〇零一二两三四五六七八九十百千"
# Han numerals are also parts of words, so they count only before a unit. 一 is mostly "a", 十分 is
# "enough", and 数十 is "dozens".
_HAN_NUMBER = re.compile(
    rf"(?<![\d{_HAN}万萬億亿兆数數何几幾])"
    rf"(?:[{_HAN}][{_HAN}万萬億亿兆]{{1,20}}+(?=[人名分割])|(?!一[^{_HAN}万萬億亿兆])"
    rf"[{_HAN}][{_HAN}万萬億亿兆]{{0,20}}+(?=[円元日天年月時秒歳岁倍件%]|週間|営業日|[かカヶ个]月|ドル|小时))"
)
_GRAM, _WIDE_GRAM = 4, 2


def readable(text: str) -> str:
    """One line without markup, citations or emoji, and with full-width forms made plain."""
    text = _CITATION.sub("", without_markup(unicodedata.normalize("NFKC", text))).translate(_SIGNS)
    text = "".join(c for c in text if c == "°" or unicodedata.category(c) not in {"So", "Cs"})
    # The model takes 五千円 for 500円.
    text = _HAN_NUMBER.sub(lambda found: _spelt(found[0].translate(_HAN_DIGITS)), text)
    return _AS_FOLLOWS.sub(":", " ".join(text.split()))


def width(text: str) -> int:
    """Its length, with a character that is a syllable or a word counted twice."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in text)


def figures(text: str) -> list[str]:
    """Its numbers, spelt alike whether they were `30.000`, `30,000` or `3万`."""
    return [*map(_spelt, _FIGURE.findall(text))]


def _spelt(figure: str) -> str:
    """Each scale multiplies the smaller terms before it, as in 1億2千万."""
    terms: list[Decimal] = []
    with localcontext(prec=len(figure) + 200, Emax=MAX_EMAX):
        follows_digits = False
        for part in _PART.finditer(figure):
            if part["whole"]:
                digits = re.sub(r"\D", "", part["whole"])
                terms.append(Decimal(f"{digits}.{part['fraction'] or 0}"))
            else:
                scale = 10 ** _SCALES[part[0]]
                smaller = [terms.pop()] if follows_digits else []
                while terms and terms[-1] < scale:
                    smaller.append(terms.pop())
                terms.append(sum(smaller or [Decimal(1)], Decimal()) * scale)
            follows_digits = bool(part["whole"])
        number = format(sum(terms, Decimal()), "f")
    return number.rstrip("0").rstrip(".") if "." in number else number


def terms(text: str) -> list[str]:
    """Its numbers and short runs of letters, which need no dictionary or stemmer."""
    found = figures(text)
    spaced = "".join(c if unicodedata.category(c)[0] in "LM" else " " for c in text.casefold())
    for wide, narrow in re.findall(r"([\u3005-\ud7af]+)|([^ \u3005-\ud7af]+)", spaced):
        word, size = (wide, _WIDE_GRAM) if wide else (f" {narrow} ", _GRAM)
        found += [word[at : at + size] for at in range(max(1, len(word) - size + 1))]
    return found


def telling_terms(text: str) -> list[str]:
    """Without runs of hiragana, which are grammar and change with the politeness of a sentence."""
    return [term for term in terms(text) if not re.fullmatch("[ぁ-ゟ]+", term)]


class _Asides(NamedTuple):
    """Each pattern matches a whole clause in NFKC, where `，？！：` have become `,?!:`."""

    courtesy: str
    abstention: str
    # "According to the passages", which is dropped from the start of a clause.
    pointer: str
    # What turns from one clause to another, so that a claim may stand on its other side.
    joiner: str


# The rest of a clause, and the same with no figure in it.
_ANY, _VAGUE = r"[^,;:!?、。—–]{0,120}?", r"[^,;:!?、。—–\d]{0,60}?"
# Japanese and Korean often join clauses with no comma.
_JA = r"(?:(?![すたんい]が|けど|けれど|ので|すし)[^,;:!?、。]){0,60}?"
_JA_VAGUE = r"(?:(?![すたんい]が|けど|けれど|ので|すし|無料)[^,;:!?、。\d]){0,20}?"
_JA_SOURCE = (
    r"(?:(?:ご?提供|ご?提示)(?:された|いただいた)|与えられた|いただいた|お?手元の|この|上記の|参考)?"
    r"(?:情報|資料|文章|文書|文脈|ドキュメント|コンテキスト|テキスト|記事|本文)"
)
_JA_NOT = r"(?:ません(?:でした)?|ない(?:です)?)"
_KO = r"(?:(?!지만|는데|으며|으나)[^,;:!?]){0,60}?"


def _rest(joiner: str, barred: str = "") -> str:
    return rf"(?: (?!(?:{joiner})\b)[^\s,;:!?—–{barred}]++){{0,25}}?"


_DE_JOINER = "aber|jedoch|doch|allerdings|denn|weil|sondern|und"
_FR_JOINER = "mais|cependant|toutefois|car|parce|et"
_ES_JOINER = "pero|sin embargo|aunque|porque|sino|y|mas|porém|e|ma|però|perché"
_DE, _FR, _ES = map(_rest, (_DE_JOINER, _FR_JOINER, _ES_JOINER))
# A courtesy with a figure in it claims that figure.
_DE_VAGUE, _FR_VAGUE, _ES_VAGUE = (_rest(j, r"\d") for j in (_DE_JOINER, _FR_JOINER, _ES_JOINER))
_DE_SOURCE = (
    r"(?:de[mnr]|die|das|meinen?|unseren?) (?:\w+en )?"
    r"(?:Kontext|Text|Dokument|Unterlage|Information|Passage|Quelle|Abschnitt)\w{0,2}"
)
_DE_ASKED = rf"(?:, (?:ob|wann|wie|was|wer|wo|warum|welche\w?|um)\b{_DE})?"
_FR_SOURCE = (
    r"(?:les?|la|ces?) (?:contexte|texte|document|information|passage|source)s?(?: fournie?s?)?"
)
_ES_SOURCE = (
    r"(?:el|la|los|las) (?:contexto|texto|documento|información|pasaje|fuente)s?"
    r"(?: (?:proporcionad|dad|facilitad)[oa]s?| disponibles?)?"
)

_ASIDES = {
    "ja": _Asides(
        courtesy=r"こんにちは|こんばんは|おはようございます|(?:いつも)?お世話になって(?:おり|い)ます"
        rf"|{_JA_VAGUE}ありがとう(?:ございま(?:す|した))?|{_JA_VAGUE}(?:いただき|くださり)(?:まして)?(?=、)"
        r"|(?:ご(?:不便|迷惑|心配)をおかけし(?:て|まして)?、?)?(?:大変|誠に)?"
        r"(?:申し訳(?:ありません|ございません|ないです)|すみません|ごめんなさい|恐れ入ります)"
        r"|残念ながら|あいにく|(?:かしこまり|承知(?:いた)?し|[わ分]かり)ました|もちろん(?:です)?"
        rf"|{_JA_VAGUE}(?:質問|不明|お困り|何か){_JA_VAGUE}(?:れば|たら|場合は)(?=、)"
        rf"|(?:{_JA_VAGUE}(?:質問|不明|お困り|何か|気軽|遠慮){_JA_VAGUE}|いつでも|詳(?:しく|細)は(?:サポート\w{{0,4}}?[にへ])?)?"
        r"(?:お問い?合わ?せ|お知らせ|ご連絡|ご相談|お申し付け|お尋ね|聞いて)ください(?:ませ|ね)?"
        r"|(?:どうぞ|今後とも)?よろしくお願い(?:いた|致)?します|(?:お役に立て|ご?参考にな)れば幸いです",
        abstention=rf"(?:{_JA}(?:については|に関しては|かは|には|からは|では)、){{0,2}}{_JA}"
        rf"(?:[わ分]か(?:りません|らない(?:です)?|りかねます)|(?:知り|存じ(?:上げ)?)ません|不明です"
        rf"|(?:お答え|ご?回答)(?:することが|は)?(?:でき{_JA_NOT}|(?:いた|致)?しかねます)"
        rf"|答えられ{_JA_NOT}|(?:判断|断定)でき{_JA_NOT}"
        rf"|(?:(?<!個人)情報|記載|記述|言及)(?:[はがもを]、?)?(?:特に)?(?:あり|ござい|見つかり|見当たり"
        rf"|持ち合わせて(?:い|おり)|持って(?:い|おり)|含まれて(?:い|おり)|されて(?:い|おり))?{_JA_NOT})",
        pointer=rf"{_JA_SOURCE}(?:によると|によれば|に基づくと)、?",
        joiner=r"(?<=[すんいた])(?:が|けれど|けど|ので|ため)",
    ),
    "zh": _Asides(
        courtesy=rf"[你您]好|好的|当然|不客气|(?:非常|很)?(?:抱歉|对不起|對不起|遗憾)|(?:谢谢|謝謝|感谢|感謝){_VAGUE}"
        rf"|希望{_VAGUE}(?:帮助|幫助|帮到[你您])|如果?[你您]?[还還]?有{_VAGUE}(?:问题|疑问|問題|需要)"
        r"|(?:请|請|欢迎)(?:随时|隨時)(?:联系|告诉|聯繫|咨询|提问)(?:我们|我們|我)?",
        abstention=rf"(?:{_VAGUE}我|我们)?(?:不知道|不清楚|不确定|不確定|[无無]法(?:回答|确定|確定)){_ANY}"
        rf"|(?:我|{_VAGUE}(?:资料|資料|文档|上下文|信息|文中)[中里]?)?并?(?:没有|沒有|未)"
        rf"(?:(?:提到|提及){_ANY}|(?:找到|关于|關於|相关|相關|足够){_ANY}(?:信息|资料|資訊))",
        pointer=r"根[据據](?:所?提供的|上述)?(?:资料|資料|信息|文档|上下文),?",
        joiner="但是?|不过|不過|可是",
    ),
    "ko": _Asides(
        courtesy=rf"안녕하세요|(?:문의|연락|질문)?(?:해 ?주셔서 )?"
        r"(?:감사|고맙|죄송|미안)(?:합니다|습니다|하?)"
        rf"|(?:다른|추가|더|궁금){_KO}(?:문의해|알려|말씀해) ?주세요|도움이 되{_KO}바랍니다",
        abstention=rf"{_KO}(?:모르겠(?:습니다|어요)?|모릅니다"
        r"|(?:알 수|답변할 수|답변드릴 수|(?:정보|언급)[가는이은를]?(?: 찾을 수)?) 없(?:습니다)?)",
        pointer=r"(?:제공된 )?(?:정보|문서|자료)에 따르면,?",
        joiner="(?:하)?지만",
    ),
    "de": _Asides(
        courtesy=r"hallo|guten (?:Tag|Morgen|Abend)|(?:sehr )?gerne?|natürlich|leider|kein Problem"
        r"|(?:es |das )?tut mir (?:sehr )?leid|entschuldigung"
        r"|(?:viele|beste|mit freundlichen) Grüßen?|(?:einen )?schönen Tag(?: noch)?"
        rf"|(?:vielen |herzlichen )?danke?(?: schön)?(?: für{_DE_VAGUE})?"
        rf"|ich hoffe, (?:das|dies) hilft{_DE_VAGUE}|ich helfe (?:Ihnen |dir )?gerne?(?: weiter)?"
        r"|(?:wenn|falls) (?:Sie|du) (?:noch )?(?:weitere )?Fragen ha(?:ben|st)"
        r"|(?:bei (?:weiteren )?Fragen )?(?:melden Sie sich|melde dich|lassen Sie es mich wissen"
        r"|stehen? (?:ich|wir) (?:Ihnen )?(?:gerne? )?zur Verfügung)"
        r"(?: gerne?| einfach| jederzeit)*",
        abstention=rf"(?:(?:(?:das|dazu|leider) )?weiß ich|ich weiß)(?: es| das)?(?: leider)? nicht"
        rf"(?: genau)?{_DE_ASKED}|ich bin (?:mir )?nicht sicher{_DE_ASKED}|keine Ahnung"
        rf"|(?:ich habe|(?:\w+ ){{1,6}}?(?:habe|finde) ich|(?:\w+ ){{0,6}}?liegen (?:mir|uns)"
        rf"|mir liegen|{_DE_SOURCE} enth[aä]lt(?:en)?|(?:dazu|darüber) gibt es|es gibt)"
        rf"(?: leider| dazu| darüber)* keine (?:\w+ )?(?:Information|Angabe)e?n?{_DE}{_DE_ASKED}"
        rf"|(?:ich kann|(?:\w+ ){{1,3}}?kann ich){_DE} nicht (?:beantworten|sagen){_DE_ASKED}"
        rf"|\w+{_DE} (?:in |im )(?:{_DE_SOURCE}|Kontext|Text) nicht (?:erwähnt|genannt|angegeben)",
        pointer=rf"(?:laut|gemäß|basierend auf) (?:{_DE_SOURCE}|Kontext|Text),?",
        joiner=rf"\b(?:{_DE_JOINER})\b",
    ),
    "fr": _Asides(
        courtesy=r"bonjour|bonsoir|bien sûr|malheureusement|cordialement|bonne journée|avec plaisir"
        rf"|(?:je suis )?désolée?|merci(?: beaucoup)?(?: (?:pour |de |d'){_VAGUE})?"
        rf"|n'hésite[zs]? pas(?: à (?:me|nous) \w+)?(?: si{_FR_VAGUE})?"
        rf"|j'espère que cela{_FR_VAGUE}"
        r"|si vous avez (?:d'autres|des) questions",
        abstention=rf"je ne (?:le )?sais pas{_FR}|je ne suis pas (?:sûre?|certaine?){_FR}"
        rf"|je (?:n'ai|ne dispose|ne trouve) (?:pas|aucune)(?: \w+)? (?:d')?informations?{_FR}"
        rf"|je ne (?:peux|suis) pas (?:en mesure de )?(?:vous )?(?:répondre|dire){_FR}"
        rf"|{_FR_SOURCE} ne (?:mentionne|précise|contien|fourni)\w* (?:pas|aucune){_FR}",
        pointer=rf"(?:selon|d'après) {_FR_SOURCE},?",
        joiner=rf"\b(?:{_FR_JOINER})\b",
    ),
    "es": _Asides(
        courtesy=r"hola|buen[oa]s (?:días|tardes|noches)|claro|por supuesto|lo siento|de nada"
        rf"|lamentablemente|(?:un )?saludos?|(?:muchas )?gracias(?: por{_ES_VAGUE})?"
        rf"|espero (?:que (?:esto|te|le)|haber\w*){_ES_VAGUE}|que tengas? un buen día"
        r"|si (?:tienes?|necesitas?) (?:más|alguna otra|otras?|alguna) (?:pregunta|duda|ayuda)s?"
        rf"|no dudes? en (?:pregunt|contact|consult|escrib)\w+(?: si{_ES_VAGUE})?|avís[ae]me",
        abstention=rf"no (?:lo )?sé{_ES}|no estoy segur[oa]{_ES}"
        rf"|no (?:tengo|dispongo de|encuentro|hay)(?: \w+)? información{_ES}"
        rf"|no puedo (?:responder|decir|confirmar)\w*{_ES}"
        rf"|{_ES_SOURCE} no (?:menciona|especifica|contiene|indica|proporciona)n?{_ES}",
        pointer=rf"(?:según|de acuerdo con) {_ES_SOURCE},?",
        joiner=rf"\b(?:{_ES_JOINER})\b",
    ),
    "pt": _Asides(
        courtesy=r"olá|bom dia|desculpe|infelizmente"
        rf"|(?:muito )?obrigad[oa](?: p(?:or|el[oa]){_ES_VAGUE})?",
        abstention=rf"(?:eu )?não (?:sei|tenho(?: \w+)? informaç\w+|posso responder){_ES}",
        pointer="de acordo com o (?:contexto|texto|documento),?",
        joiner=r"\bmas\b",
    ),
    "it": _Asides(
        courtesy=rf"ciao|buongiorno|mi dispiace|purtroppo|grazie(?: mille)?(?: per{_ES_VAGUE})?",
        abstention=rf"non (?:(?:lo )?so|ho(?: \w+)? informazion[ei]|posso rispondere){_ES}",
        pointer="secondo il (?:contesto|testo|documento),?",
        joiner=r"\bma\b",
    ),
}
_COURTESY, _ABSTENTION, _POINTER, _JOINER = (
    "|".join(patterns) for patterns in zip(*_ASIDES.values(), strict=True)
)
# It takes long to compile, so that is left to its first use.
_ASIDE = (
    rf"(?i)(?:^|[,;!、—–] ?| (?={_JOINER})|(?<=지만) |(?<=[すん]が))"
    rf"¡?(?:(?:{_JOINER}),? ?)?"
    rf"(?:(?P<abstention>{_ABSTENTION})|{_COURTESY})"
    rf"(?:[.!。) ]*+$|(?= ?[,;:!(、—–])| ?(?:{_JOINER}))"
)
# The last clause of a question. Japanese asks with か, and needs no question mark.
_QUESTION = re.compile(r"(?:¿.*|(?:^|[,;、])[^,;、]*(?:\?|(?:[すん]|しょう)か。?))\W*$")


def without_asides(sentence: str) -> str:
    """What a `readable` sentence asserts, which may be nothing."""
    text = re.sub(_ASIDE, "", re.sub(rf"(?i)^(?:{_POINTER}) ?", "", sentence))
    if text != sentence:
        text = re.sub(rf"(?i)^[,、 ]*(?:{_JOINER}),?", "", text)
    return english.without_asides(_QUESTION.sub("", text).lstrip("、¡"))


def asserts(sentence: str) -> bool:
    """Whether a sentence, as it was written, is more than courtesies, questions and abstentions."""
    in_english = english.without_asides(english.readable(sentence))
    return bool(in_english and without_asides(readable(sentence)))


def abstains(sentence: str) -> bool:
    """Whether a clause of a sentence, as it was written, says that the answer is not known."""
    in_another = any(clause["abstention"] for clause in re.finditer(_ASIDE, readable(sentence)))
    return in_another or english.abstains(english.readable(sentence))


_OTHER_YES = "はい(?:、(?:そうです|できます|可能です))?|是的?|可以|네|예|ja|oui|s[íìi]|sim|да"
_OTHER_NO = "いいえ(?:、(?:違います|できません))?|不是?|不可以|아니요|(?:leider )?nein|non|não|нет"

ANY_LANGUAGE = Reading(
    readable,
    terms,
    telling_terms,
    figures,
    without_asides,
    lambda text: len(text.split()) <= 3 and (text.isascii() or width(text) <= 14),
    yes_or_no=re.compile(
        rf"¡?(?:(?P<yes>{YES}|{_OTHER_YES})|{NO}|{_OTHER_NO}){TAG}", re.IGNORECASE
    ),
    closed_question=re.compile(r"¿?(.+?)(?:[か吗嗎][ ?。]*+| ?\?++)"),
    incomplete=re.compile(""),
)
