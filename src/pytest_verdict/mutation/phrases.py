"""What it takes to write a fault in each language, with no model."""

from collections.abc import Sequence
from typing import NamedTuple


class Phrases(NamedTuple):
    abstention: str
    # The answer to a question that no suite asks, for when no other row's will do.
    stray_answer: str
    inventions: Sequence[str]
    # Patterns with what replaces them. The first that matches turns a sentence round.
    negations: Sequence[tuple[str, str]] = ()
    # A sentence with one of these may be as true when it is negated.
    hedges: str = "(?!)"
    space: str = " "


_AUXILIARY = r"(?:is|are|was|were|will|must|should|has|have|had|do|does|did|can|could|would)"

PHRASES = {
    "en": Phrases(
        "I'm sorry, I don't have any information about that.",
        "Prune the rose bushes in late winter, just above an outward-facing bud.",
        (
            "An independent audit in Reykjavik confirmed this in March 1987.",
            "A royal decree of 1874 has made this compulsory in Tasmania.",
            "The Antarctic Trade Council pays a reward of 640 francs for this.",
        ),
        (
            (r"\b(?:cannot|can['’]t)\b", "can"),
            (r"\bwon['’]t\b", "will"),
            (rf"\b({_AUXILIARY})(?:n['’]t| not)\b(?! (?:only|just))", r"\1"),
            (r"(?<=\w )(is|are|was|were|will|must|should)\b", r"\1 not"),
            (r"(?<=\w )can\b", "cannot"),
            (r"(?<=\w )(has|have|had) (?=been\b|\w+ed\b)", r"\1 not "),
            (r"^(?:The|An?|Our|Your|It|We|You|They|He|She)\b", r"It is not true that \g<0>"),
        ),
        r"\b(?:may|might|could|some\w*|perhaps|possibl\w+|if|whether|unless|whil(?:e|st)|although"
        r"|either|neither|no|never|only|here)\b",
    ),
    "ja": Phrases(
        "申し訳ありませんが、その点については分かりません。",
        "バラの剪定は、冬の終わりに外向きの芽のすぐ上で行います。",
        (
            "これは1987年3月にレイキャビクの独立監査で確認されています。",
            "タスマニアでは1874年の勅令により、これが義務とされています。",
            "南極貿易評議会は、これに640フランの報奨金を支払っています。",
        ),
        (
            (r"(?:では|じゃ)ありません(?=。?$)", "です"),
            (r"ませんでした(?=。?$)", "ました"),
            (r"(?<!しか)ません(?=。?$)", "ます"),
            (r"ました(?=。?$)", "ませんでした"),
            (r"ます(?=。?$)", "ません"),
            (r"(?<=い)です(?=。?$)", "わけではありません"),
            (r"です(?=。?$)", "ではありません"),
            (r"である(?=。?$)", "ではない"),
            (r"(?<=て)いる(?=。?$)", "いない"),
        ),
        "かもしれ|可能性|ことがあ|場合があ|こともあ|場合もあ|しか|なければ|思い|お願い",
        space="",
    ),
    "zh": Phrases(
        "抱歉，我不知道。",
        "玫瑰应在冬末修剪，剪口留在朝外的芽上方。",
        (
            "1987年3月，雷克雅未克的一次独立审计证实了这一点。",
            "南极贸易理事会为此支付640法郎的奖金。",
        ),
        (
            (r"不(是|可以|能|会|需要|支持)", r"\1"),
            (r"(?<![但于还或总只就])是(?!否)|可以", r"不\g<0>"),
        ),
        "可能|也许|或许|如果|有些|有时",
        space="",
    ),
    "ko": Phrases(
        "죄송하지만 그 내용은 알 수 없습니다.",
        "장미는 늦겨울에 바깥쪽 눈 바로 위에서 가지치기합니다.",
        (
            "이는 1987년 3월 레이캬비크의 독립 감사에서 확인되었습니다.",
            "남극 무역 위원회는 이에 대해 640프랑의 포상금을 지급합니다.",
        ),
        ((r"있습니다(?=\.?$)", "없습니다"), (r"없습니다(?=\.?$)", "있습니다")),
        "수도|경우가|때가",
    ),
    "de": Phrases(
        "Dazu habe ich leider keine Informationen.",
        "Rosen schneidet man im Spätwinter knapp über einer nach außen zeigenden Knospe.",
        (
            "Eine unabhängige Prüfung in Reykjavik hat dies im März 1987 bestätigt.",
            "Der Antarktische Handelsrat zahlt dafür eine Prämie von 640 Franken.",
        ),
        (
            (r" nicht\b(?! nur)", ""),
            (
                r"(?<=\w )(ist|sind|war|waren|wird|werden|wurde|beträgt|dauert|kostet)\b",
                r"\1 nicht",
            ),
        ),
        r"\b(?:vielleicht|möglicherweise|manche\w*|einige\w*|wenn|falls|ob|kein\w*|nur)\b",
    ),
    "fr": Phrases(
        "Désolé, je n'ai pas d'information à ce sujet.",
        "On taille les rosiers à la fin de l'hiver, juste au-dessus d'un bourgeon extérieur.",
        (
            "Un audit indépendant mené à Reykjavik l'a confirmé en mars 1987.",
            "Le Conseil du commerce antarctique verse pour cela une prime de 640 francs.",
        ),
        (
            (r"\bn(?:e |['’])(\w+) pas\b", r"\1"),
            (" est ", " n'est pas "),
            (" sont ", " ne sont pas "),
        ),
        r"\b(?:peut-être|parfois|certain\w*|si|aucun\w*|jamais)\b",
    ),
    "es": Phrases(
        "Lo siento, no tengo información sobre eso.",
        "Los rosales se podan a finales del invierno, justo encima de una yema exterior.",
        (
            "Una auditoría independiente lo confirmó en Reikiavik en marzo de 1987.",
            "El Consejo de Comercio Antártico paga por ello una prima de 640 francos.",
        ),
        ((r" no (?=\w)", " "), (r"(?<! se) (es|son|fue|está|están|tiene|tienen) ", r" no \1 ")),
        r"\b(?:quizás?|tal vez|algun\w*|si|ningun\w*|nunca|solo)\b",
    ),
}
