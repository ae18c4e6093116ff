"""Just enough of other languages to tell them from English, and to see that an answer is marked."""

from pytest_verdict.graders.languages.tables import Table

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
