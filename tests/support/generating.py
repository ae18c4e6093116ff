"""A scripted model for `verdict generate`."""

import hashlib

from support.wire import material


def scripted(spoil=lambda question, verdicts: verdicts, same_question=False):
    def reply(prompt, schema):
        parts, answers = material(prompt), {}
        for number in schema["properties"]:
            own = {k.split(" ", 2)[2]: v for k, v in parts.items() if k.split()[1] == number}
            if "kind" in own:
                word = hashlib.sha256(str(own).encode()).hexdigest()
                question = "Same?" if same_question else f"{word}?"
                answers[number] = {"question": question, "reference": own["kind"]}
                continue
            by = {"one_passage": "first", "two_passages": "both"}.get(own["reference"], "none")
            verdicts = {"why": "", "stands_alone": "yes", "answered_by": by}
            verdicts["reference"] = "declines" if by == "none" else "supported"
            answers[number] = spoil(own["question"], verdicts)
        return answers

    return reply
