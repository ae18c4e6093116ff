"""Specs, references and each kind's own rules, through `grade`."""

import dataclasses

import pytest

from pytest_verdict.core.errors import InputError
from pytest_verdict.graders import grade, grader_kinds, needs_chat_judge, parse_grader

PLANETS = ["Mercury", "Venus", "Earth", "Mars"]
ORDER = {"sku": "A-17", "quantity": 3}


def refusal(*args, reason="grader_unexecutable", **kwargs):
    with pytest.raises(InputError) as raised:
        grade(*args, **kwargs)
    assert raised.value.reason == reason
    return str(raised.value)


def test_a_grade_explains_itself():
    spec = {"kind": "numeric", "target": "combinations(5,2)/8"}
    wrong = grade(spec, "So the answer is 3/2.")
    assert (wrong.passed, wrong.outcome) == (False, "wrong")
    assert (wrong.extracted, wrong.resolved) == ("3/2", 1.25)
    assert repr(wrong) == '<Grade Wrong: got "3/2", expected 1.25. It is off by 0.25.>'
    hedged = "No answer found, expected 1.25. The reply hedges between 5 and 6."
    assert str(grade(spec, "5 or 6")) == hedged
    with pytest.raises(dataclasses.FrozenInstanceError):
        wrong.outcome = "correct"


def test_a_reply_cannot_drive_the_terminal():
    assert "\x1b" not in repr(grade("exact_match", "\x1b[2Jhi", gold="hello"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"kind": "numerc", "target": 1}, "Did you mean 'numeric'?"),
        ({"target": 1}, "has no `kind`"),
        ({"kind": ["numeric"]}, "Unknown grader kind"),
        ({"kind": "numeric", "targt": 1}, "no option 'targt'. Did you mean 'target'?"),
        ({"kind": "numeric"}, "needs `target`"),
        ({"kind": "numeric", "target": True}, "a number or an expression"),
        ({"kind": "numeric", "target": 1, "rel_tol": -1}, "`rel_tol` of the numeric grader"),
        ({"kind": "numeric", "target": float("nan")}, "cannot be used"),
        ({"kind": "exact_match"}, "nothing to compare with"),
        ({"kind": "exact_match", "normalize": ["lower"]}, "'lowercase'"),
        ({"kind": "regex", "pattern": "("}, "cannot be used"),
        ({"kind": "regex", "pattern": "a", "flags": "x"}, "dgimsuvy"),
        ({"kind": "json_match"}, "needs `expected`, `schema`"),
        ({"kind": "json_match", "shema": {}}, "Did you mean 'schema'?"),
        ({"kind": "json_match", "schema": {"type": "nope"}}, "cannot be used"),
        ({"kind": "symbolic", "target": r"\frac{1}{"}, "ends too soon"),
        ({"kind": "symbolic", "target": "about three apples"}, "'about' is unexpected"),
        ({"kind": "symbolic", "target": "1/0"}, "divides by zero"),
    ],
)
@pytest.mark.parametrize("output", ["1", ""])
def test_a_grader_that_cannot_run_is_an_error_whatever_the_output(spec, message, output):
    assert message in refusal(spec, output)


def test_the_kinds():
    assert sorted(grader_kinds()) == [
        *("exact_match", "json_match", "llm_rubric", "mcq"),
        *("numeric", "regex", "set_match", "symbolic"),
    ]
    assert [name for name in grader_kinds() if needs_chat_judge(name)] == ["llm_rubric"]
    assert parse_grader({"kind": "numeric", "target": 3, "rel_tol": "0.1"}).rel_tol == 0.1


@pytest.mark.parametrize("kind", ["numeric", "exact_match", "set_match", "regex", "symbolic"])
@pytest.mark.parametrize("output", ["", None, "<think>0</think>"])
def test_silence_matches_nothing(kind, output):
    assert grade(kind, output, gold="0*1").outcome == "no_answer"


@pytest.mark.parametrize(
    ("kind", "gold", "reply", "passes"),
    [
        ("symbolic", "5", "So $z = 4i + 3$, whose modulus is $5$.", False),
        ("symbolic", "x^2", "$2x$ is the derivative of $x^2$.", False),
        ("symbolic", "\\text{(C)}", "The answer is (C) or (D).", False),
        ("exact_match", "France", "The capital of **France** is Paris.", False),
        ("exact_match", "John F. Kennedy", "The answer is John F. Kennedy.", True),
        ("exact_match", "Vitamin C", "The answer is Vitamin C. It prevents scurvy.", True),
        ("set_match", ["Red", "Blue"], "- **Red**: a warm colour\n- **Blue**: a cool colour", True),
        ("set_match", ["Red", "Blue"], "- Red: yes\n- Blue: no", False),
        ("set_match", ["Red", "Blue"], "- Red\n- Blue (maybe)", False),
        ("set_match", ["2", "3"], "Primes:\n- 2\n- 3\n\nThese are not prime:\n- 4", True),
        ("set_match", ["2", "3"], "Answer: 2, 3, ...", False),
        ("symbolic", "x > 3", "Answer: y > 3", False),
        ("symbolic", "x > 3", "Answer: 3 < x", True),
        ("exact_match", "Paris", "**Paris** is wrong; Lyon is right.", False),
        ("exact_match", "Paris", "Lyon is inland, unlike **Paris**.", False),
        ("exact_match", "Paris", "People say **Paris**, but it is Lyon.", False),
        ("exact_match", "Paris", "It is **Paris**, but it is a close call.", True),
        ("numeric", 14, "If the answer is 14 then we get a contradiction. So 15.", False),
        ("numeric", 15, "If the answer is 14 then we get a contradiction. So 15.", True),
        ("numeric", 14, "If the ends count, the answer is 14.", True),
        ("numeric", 28, "Answer: twice 14", True),
        ("numeric", 14.5, "Answer: 14 point 5", True),
        ("numeric", 14 * 10**9, "Answer: 14 bn", True),
        ("mcq", "B", '{"answer": ["B", "C"]}', False),
        ("mcq", "B", 'The answer is "B" or "C".', False),
        ("mcq", "B", '{"answer": ["B"]}', True),
        ("mcq", "B", "Answer: all but B", False),
        ("json_match", {"a": 2}, '{"a": 1} or {"a": 2}', False),
        ("json_match", {"a": 2}, '```\n{"a": 1}\n```\nor\n```\n{"a": 2}\n```', False),
        ("json_match", {"a": 2}, 'It is not {"a": 2}.', False),
        ("json_match", {"a": 2}, 'It is `{"a": 1}`, not `{"a": 2}`.', False),
        ("json_match", {"a": 1}, 'It is `{"a": 1}`, not `{"a": 2}`.', True),
        ("json_match", {"a": 2}, '{"a": 1, "a": 2}', False),
        ("json_match", {"a": 2}, '```json\n{"a": 1}\n```\nOops, I meant {"a": 2}', True),
    ],
)
def test_what_a_reply_only_mentions_is_not_its_answer(kind, gold, reply, passes):
    assert grade(kind, reply, gold=gold).passed is passes


class TestNumeric:
    @pytest.mark.parametrize(
        ("target", "value"),
        [
            ("2^10", 1024),
            ("2^3^2", 512),
            ("-2^2", -4),
            ("2^-1", 0.5),
            ("5!", 120),
            ("6/2*3", 9),
            ("2(3 + 4)", 14),
            ("1/2 pi", 1.5707963267948966),
            ("combinations(100,100)", 1),
            ("permutations(5, 2)", 20),
            ("log10(1000)", 3),
            ("log(8, 2)", 3),
            ("log(e)", 1),
            ("floor(sqrt(2)^2)", 2),
            ("round(2.345, 2)", 2.35),
            ("nthRoot(27, 3)", 3),
            ("max(1, 7, 3) + abs(-2)", 9),
            ("gcd(12, 18) * lcm(2, 3)", 36),
            ("8 % 3 + 9 mod 5", 6),
            ("mod(9, 5)", 4),
            ("mean(1, 2, 6)", 3),
            ("hypot(3, 4)", 5),
            ("sin(30 deg)", 0.5),
            ("cos(pi/2)", 0),
            ("gamma(5)", 24),
            ("1000 * (1 + 0.05/365)^(365 * 30)", 4481.228688524515),
        ],
    )
    def test_targets_in_the_style_of_math_js(self, target, value):
        assert grade("numeric", "", gold=target).resolved == pytest.approx(value, rel=1e-12)

    @pytest.mark.parametrize(
        "target",
        ["5 pies", "2 + 3i", "[1, 2]", "1/0", "x + 1", "Infinity", "tan(pi/2)", "", "1,5"],
    )
    def test_a_target_is_one_finite_real_number(self, target):
        assert "cannot be used" in refusal({"kind": "numeric", "target": target}, "5")

    @pytest.mark.parametrize(
        ("gold", "value"),
        [("$1,234.50", 1234.5), ("18 eggs", 18), ("2.5 million", 2500000), ("9*2\n#### 18", 18)],
    )
    def test_an_expected_output_as_people_write_it(self, gold, value):
        assert grade("numeric", str(value), gold=gold).resolved == value

    @pytest.mark.parametrize("gold", ["3 apples and 5 pears", "see page 5", "5 or more", "N/A"])
    def test_an_unreadable_expected_output_never_falls_back_to_a_number_in_it(self, gold):
        refusal("numeric", "5", gold=gold)

    @pytest.mark.parametrize(
        ("tolerances", "passes", "fails"),
        [
            ({"rel_tol": 0.01}, "101", "101.01"),
            ({"abs_tol": 0.1}, "99.9", "99.89"),
            ({"rel_tol": 0.001, "abs_tol": 2}, "102", "102.1"),
            ({"abs_tol": 0}, "100.0", "100.00000000001"),
            ({}, "100.0000001", "100.0000002"),
        ],
    )
    def test_either_tolerance_may_hold(self, tolerances, passes, fails):
        spec = {"kind": "numeric", "target": 100, **tolerances}
        assert grade(spec, passes)
        assert grade(spec, fails).outcome == "wrong"

    def test_stored_cases_keep_the_record_format_s_tolerance(self):
        spec = {"kind": "numeric", "target": 2e-10}
        assert grade(spec, 5e-10, extract=False)
        assert not grade(spec, "5e-10")

    @pytest.mark.parametrize("value", ["The answer is 1", "1 pie", True, None, [1], {"answer": 1}])
    def test_nothing_is_extracted_from_a_value_as_it_stands(self, value):
        assert grade("numeric", value, gold=1, extract=False).outcome == "no_answer"

    def test_an_expected_output_in_brackets_is_ambiguous(self):
        assert "could be negative" in refusal("numeric", "-250", gold="($250)")

    def test_units_may_name_the_scale(self):
        assert grade({"kind": "numeric", "target": 2.5, "units": "USD millions"}, "$2.5 million")


class TestExactMatch:
    @pytest.mark.parametrize(
        "reply",
        [
            "Paris\n",
            "**Paris**",
            "The answer is Paris.",
            'Answer: "Paris"',
            "**Answer: Paris**",
            "The answer is Paris, because it is the seat of government.",
            "The capital is **Paris**.",
            r"\boxed{\text{Paris}}",
            '{"answer": "Paris"}',
            "<think>Lyon?</think>Paris",
            "Here it is:\n```\nParis\n```",
            "The answer is Lyon. Wait, no. The answer is Paris.",
            "The answer is Lyon. Actually, it's Paris.",
        ],
    )
    def test_found(self, reply):
        assert grade("exact_match", reply, gold="Paris")

    @pytest.mark.parametrize(
        "reply",
        [
            "paris",
            "Paris, Texas",
            "It is not **Paris**.",
            "The answer is Paris or Lyon.",
            "Not Paris",
        ],
    )
    def test_not_found(self, reply):
        assert not grade("exact_match", reply, gold="Paris")

    def test_a_refusal_is_no_answer_unless_it_is_what_was_expected(self):
        assert grade("exact_match", "I don't know.", gold="Paris").outcome == "no_answer"
        assert grade("exact_match", "I don't know.", gold="I don't know.")

    @pytest.mark.parametrize(
        ("steps", "value", "gold", "passes"),
        [
            ([], " a", "a", False),
            ([], 3.0, "3", True),
            ([], True, "true", True),
            (["trim"], " a  b ", "a b", True),
            (["trim", "lowercase", "strip_punct"], " Reykjavík. ", "reykjavík", True),
            (["strip_punct"], "a.", "a", False),
            (["strip_latex"], r"$\boxed{\text{a}\frac{1}{2}}$", r"a\frac{1}{2}", True),
        ],
    )
    def test_steps(self, steps, value, gold, passes):
        spec = {"kind": "exact_match", "normalize": steps}
        assert grade(spec, value, gold=gold, extract=False).passed is passes


class TestSetMatch:
    @pytest.mark.parametrize(
        "reply",
        [
            "5, 3, 2",
            "2\n3\n5",
            "2, 3, and 5.",
            "The primes below 6 are 2, 3 and 5.",
            "The answer is {2, 3, 5}.",
            r"\boxed{\{2, 3, 5\}}",
            '```json\n["2", "3", "5"]\n```',
            '{"answer": [2, 3, 5]}',
            "Here they are:\n\n- 2\n- **3**\n- 5\n\nAnything else?",
            "Answer:\n1. 5\n2. 3\n3. 2",
            "Four is even, so it is out.\n\nThe primes are:\n2, 3, 5",
            [2, 3, 5],
        ],
    )
    def test_found(self, reply):
        assert grade({"kind": "set_match", "expected": ["2", "3", "5"]}, reply)

    @pytest.mark.parametrize(
        "reply", ["2, 3 or 5", "They are not 2, 3 and 5.", "2, 3", "I can't say."]
    )
    def test_not_found(self, reply):
        assert not grade("set_match", reply, gold="2, 3, 5")

    def test_the_difference_is_named(self):
        assert (
            grade("set_match", "a, c", gold='["a", "b"]').detail == "Missing: b. Not expected: c."
        )

    def test_an_element_may_hold_and(self):
        assert grade("set_match", "Answer: Cuba and Haiti", gold=["Cuba", "Haiti"])
        assert grade(
            "set_match", "Answer: Cuba, and Trinidad and Tobago", gold="Cuba, Trinidad and Tobago"
        )

    def test_order(self):
        spec = {"kind": "set_match", "expected": [1, 2], "order_sensitive": True}
        assert grade(spec, "1, 2")
        assert not grade(spec, "2, 1")


class TestRegex:
    @pytest.mark.parametrize(
        ("pattern", "flags", "reply", "passes"),
        [
            (r"^(?<year>2024)-03-01$", "", "The answer is 2024-03-01.", True),
            (r"2024-03-01", "", "Not 2024-03-01. The answer is 2024-03-02.", False),
            (r"2024-03-01", "", "The answer is 2024-03-01 or 2024-03-02.", False),
            (r"2024-03-01", "", "<think>2024-03-01</think>No idea.", False),
            (r"Answer: \d+", "", "Six rows.\nAnswer: 42", True),
            (r"^A\w+", "", "Answer: Brazil", False),
            (r"^A\w+", "", "Answer: Angola", True),
            (r"x", "", r"\boxed{y}", False),
            (r"x", "", "Answer:\n```\n```", False),
            (r"\b14\b", "", "The answer is 15, because 14 is too small.", False),
            (r"^The [Aa]nswer is \d+", "", "Six rows. The answer is 42.", True),
            (r"\\boxed\{\d+\}", "", r"So $\boxed{42}$.", True),
            (r"#### \d+", "", "6 * 7\n#### 42", True),
            (r"can't help", "", "Sorry, I can't help with that.", True),
            (r"\[\d\]", "", "It opened in 1889 [1]. It is **tall**.", True),
            (r"^\d$", "", "٣", False),
            (r"^\p{L}+$", "u", "Reykjavík", True),
            (r"^b$", "im", "a\nB", True),
            (r"b", "y", "ab", False),
        ],
    )
    def test_javascript_patterns_on_the_final_answer(self, pattern, flags, reply, passes):
        assert grade({"kind": "regex", "pattern": pattern, "flags": flags}, reply).passed is passes


class TestMcq:
    @pytest.mark.parametrize("gold", ["Venus", "venus", "B", "b", "(B)", "B. Venus"])
    def test_the_expected_output_is_a_letter_or_text(self, gold):
        assert grade("mcq", "B", gold=gold, choices=PLANETS).resolved == "Venus"

    @pytest.mark.parametrize("correct", ["Pluto", "E", "Venus or Mars"])
    def test_the_correct_answer_must_be_a_choice(self, correct):
        spec = {"kind": "mcq", "correct": correct}
        assert "'Mercury'" in refusal(spec, "B", choices=PLANETS, reason="mcq_choice_mismatch")

    def test_records_use_the_text_alone(self):
        spec = {"kind": "mcq", "correct": "Venus"}
        assert grade(spec, " Venus ", choices=PLANETS, extract=False)
        assert not grade(spec, "B", choices=PLANETS, extract=False)
        by_letter = {"kind": "mcq", "correct": "B"}
        refusal(by_letter, "B", choices=PLANETS, extract=False, reason="mcq_choice_mismatch")

    def test_without_choices(self):
        assert grade("mcq", "I pick (C).", gold="C")
        assert grade("mcq", "I pick (D).", gold="C").outcome == "wrong"
        assert grade("mcq", "The answer is Venus.", gold="Venus")
        refusal("mcq", "B", gold="Venus", reason="mcq_choice_mismatch")


class TestJsonMatch:
    @pytest.mark.parametrize(
        "reply",
        [
            '{"quantity": 3.0, "sku": "A-17"}',
            'Sure!\n```json\n{"sku": "A-17", "quantity": 3}\n```\nSee {this} [1].',
            'First {"sku": "A"}, and in full {"sku": "A-17", "quantity": 3} [1].',
            '<think>{"sku": 1}</think>{"sku": "A-17", "quantity": 3}',
            ORDER,
        ],
    )
    def test_found(self, reply):
        assert grade("json_match", reply, gold=ORDER)

    @pytest.mark.parametrize(
        "reply",
        [
            '{"sku": "A-17", "quantity": 3',
            '{"sku": "A-17", "quantity": 3,}',
            "{'sku': 'A-17', 'quantity': 3}",
            '{"order": {"sku": "A-17", "quantity": 3}, "note": "cut',
            '{"sku": "A-17", "quantity": NaN}',
            "Three of A-17.",
        ],
    )
    def test_nothing_is_repaired(self, reply):
        assert grade("json_match", reply, gold=ORDER).outcome == "no_answer"

    @pytest.mark.parametrize(
        ("reply", "detail"),
        [
            ('{"a": [true]}', "/a/0 is true, not 1."),
            ('{"a": ["1"]}', '/a/0 is "1", not 1.'),
            ('{"a": []}', "The list at /a has length 0, not 1."),
            ("{}", "/a is missing."),
            ('{"a": [1], "b": 2}', "/b is not expected."),
        ],
    )
    def test_the_first_difference_is_named(self, reply, detail):
        assert grade("json_match", reply, gold='{"a": [1]}').detail == detail

    def test_a_schema_alone_ignores_the_gold(self):
        spec = {"kind": "json_match", "schema": {"type": "object", "required": ["sku"]}}
        assert grade(spec, '{"sku": "B"}', gold=ORDER)
        assert '"sku" is a required property' in grade(spec, "{}").detail

    def test_a_draft_7_schema(self):
        spec = {"kind": "json_match", "schema": {"items": [{"type": "string"}]}}
        assert grade(spec, '["a", 1]')
        assert not grade(spec, "[1]")

    def test_values_as_they_stand(self):
        assert grade({"kind": "json_match", "expected": None}, None, extract=False)
        assert not grade({"kind": "json_match", "expected": [1]}, "[1]", extract=False)
