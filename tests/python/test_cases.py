"""Cases and prompts as datasets and spreadsheets have them: read as meant, or refused."""

import json

import pytest
from cli_helpers import to_jsonl
from mock_endpoint import MockEndpoint


@pytest.fixture(scope="module")
def mock():
    with MockEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def run(samebits, mock, tmp_path):
    """Returns the result and the bodies that were sent. `says` has the answer to each request."""

    def run(command, content, *flags, name="file", says=None, status=0):
        content = to_jsonl(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        mock.calls.clear()
        mock.answer = says or (lambda call: None)
        own = ["-k", 1, "--json"] if command == "agree" else ["--max-tokens", 1]
        arguments = [command, mock.url, "--prompts", tmp_path / name, *own, *flags]
        return samebits(*arguments, status=status), [call.body for call in mock.calls]

    return run


@pytest.fixture
def grade(run):
    """For (case, text) pairs, the answer found in each text and whether it is right."""

    def grade(pairs):
        cases = [{"question": f"{n} ?", **case} for n, (case, _) in enumerate(pairs)]
        result, _ = run("agree", cases, says=lambda call: pairs[int(call.prompt.split()[0])][1])
        runs = [case["runs"][0] for case in json.loads(result.stdout)["cases"]]
        return [(outcome["answer"], outcome["correct"]) for outcome in runs]

    return grade


def user(text):
    return {"role": "user", "content": text}


BRIEF = {"role": "system", "content": "Be brief."}
LETTERED = "Q\n\nA. x\nB. y\n\nAnswer with the letter of the right choice."
SHAPES = [
    ({"question": "Q"}, [user("Q")]),
    ({"Problem": "Q", "level": 5}, [user("Q")]),
    ({"input": [BRIEF, user("Q")]}, [BRIEF, user("Q")]),
    ({"prompt": [user("Q")]}, [user("Q")]),
    ({"turns": ["Q"]}, [user("Q")]),
    ({"prompt": "Q", "system": "Be brief."}, [BRIEF, user("Q")]),
    ({"body": {"input": "Q", "instructions": "Be brief."}}, [BRIEF, user("Q")]),
    ({"instruction": "Add.", "input": "1, 2"}, [user("Add.\n\n1, 2")]),
    ({"instruction": "Q", "input": "", "image": None}, [user("Q")]),
    ({"question": "Q", "context": "C"}, [user("C\n\nQ")]),
    ({"prompt": "C: Q", "context": "C"}, [user("C: Q")]),
    ({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt"}]}, [user("Q")]),
    ({"question": "Q", "choices": ["x", "y"]}, [user(LETTERED)]),
    ({"messages": [user("Q")], "options": {"A": "x", "B": "y"}}, [user(LETTERED)]),
    ({"question": "Q", "A": "x", "B": "y"}, [user(LETTERED)]),
    ({"prompt": "Q A) x B) y", "choices": ["x", "y"]}, [user("Q A) x B) y")]),
]


@pytest.mark.parametrize("command", ["ties", "agree"])
def test_every_part_of_a_question_is_sent(run, command):
    _, bodies = run(command, [{**shape, "answer": "A"} for shape, _ in SHAPES])
    sent, meant = [body["messages"] for body in bodies], [messages for _, messages in SHAPES]
    assert sorted(sent, key=str) == sorted(meant, key=str)


def test_a_file_of_texts_holds_prompts(run):
    _, bodies = run("ties", [{"text": "one", "id": 1}, {"text": "two"}])
    assert [body["messages"] for body in bodies] == [[user("one")], [user("two")]]


def test_a_text_alone_is_a_case_without_a_grader(run):
    _, (body,) = run("agree", '"one, two"\n', "--grader", "none")
    assert body["messages"] == [user("one, two")]


def test_a_case_keeps_its_own_settings_and_the_rest_is_named(run):
    own = {"temperature": 0.5, "seed": 3, "max_tokens": 2, "top_p": 0.9, "reasoning_effort": "low"}
    case = {"prompt": "Q", "answer": 1, "hint": "h", "a": 1, "b": 0, **own}
    result, (body,) = run("agree", [case])
    assert body.items() >= own.items() and body["messages"] == [user("Q")]
    assert "neither sent nor graded: hint, a, b\n" in result.stderr


def test_a_list_of_answers_holds_alternatives(grade):
    assert grade(
        [
            ({"ideal": ["Paris", "paris"]}, "paris"),
            ({"ideal": ["Paris", "paris"]}, "Lyon"),
            ({"target": [2, 3]}, "It is 3."),
            ({"answer": ["a", "b"], "grader": "exact"}, "b"),
            ({"answers": {"text": ["a", "b"], "answer_start": [0, 2]}}, "b"),
            ({"expected": ["a", "b"]}, '["a", "b"]'),
            ({"ideal": ["a", "b"], "grader": "json"}, '"a"'),
        ]
    ) == [
        *[("paris", True), ("Lyon", False), ("3", True), ("b", True), ("b", True)],
        *[('["a","b"]', True), ('"a"', False)],
    ]


PICKS = {
    "B": "B",
    "(b)": "B",
    "**B.** Rome, and not A": "B",
    "rome.": "B",
    "A city in Italy: Rome": "B",
    "A is wrong, so the answer is (C), not B.": "C",
    r"Oslo or Rome? \boxed{\text{A}}": "A",
    "I would go with B": "B",
    "Oslo or Rome": None,
    "D": None,
}


def test_a_choice_is_found_however_it_is_named(grade):
    cities = {"choices": ["Oslo", "Rome", "Bern"]}
    found = grade([({**cities, "answer": 1}, text) for text in PICKS])
    assert found == [(letter, letter == "B") for letter in PICKS.values()]
    keys = [
        {**cities, "answer": "B"},
        {**cities, "ideal": ["Bern", "Rome"]},
        {"choices": ["1", "2", "3"], "answer": 1},
        {"choices": [10, 20], "expected": 20},
        {"choices": {"text": ["2", "7"], "label": ["1", "2"]}, "answerKey": "2"},
    ]
    assert grade([(key, "B") for key in keys]) == [("B", True)] * len(keys)


NUMBERS = {
    "2,5": "2.5",
    "0,125": "0.125",
    "-2{,}50": "-2.5",
    r"70\,000": "70000",
    "70_000": "70000",
    "70 000,5": "70000.5",
    "70\u202f000": "70000",
    "1'234.5": "1234.5",
    "1.234,5": "1234.5",
    "1.234.567": "1234567",
    "1,23,456": "123456",
    "3/4": "0.75",
    r"-\dfrac{2}{6}": "-1/3",
    "1 1/2": "1.5",
    r"2.5 \times 10^{-3}": "0.0025",
    "12 m^2": "12",
}


def test_a_number_is_read_as_it_is_meant_on_both_sides(grade):
    said = [({"grader": "number", "answer": n}, f"So it is {text}.") for text, n in NUMBERS.items()]
    expected = [({"grader": "number", "answer": text}, n) for text, n in NUMBERS.items()]
    assert grade(said + expected) == [(number, True) for number in NUMBERS.values()] * 2


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"answer": ["a", "b"]}, "could be alternatives or one JSON value"),
        ({"ideal": []}, "lists no answer"),
        ({"answer": "2^10", "grader": "number"}, "'2^10' is not one number"),
        ({"answer": 2, "choices": ["x", "y"]}, "none of the choices"),
        ({"expected": 1, "choices": [1, 2]}, "choice A by its text or B by its index"),
        ({"answer": "x", "choices": "x or y"}, "the choices must be"),
        ({"answer": 1, "system": ["a"]}, '"system" must be a text'),
        ({"answer": 1, "image": "cat.png"}, '"image" cannot be sent'),
        ({"answer": 1, "tolerance": 0.1}, 'no grader reads "tolerance"'),
        ({"answer": 1, "temperature": "warm"}, "must be a number"),
    ],
)
def test_a_case_that_cannot_be_read_as_meant_is_refused(run, case, cause):
    cases = [{"prompt": "fine", "answer": 1}, {"prompt": "Q", **case}]
    result, bodies = run("agree", cases, status=2)
    assert "file, line 2: " in result.stderr and cause in result.stderr and not bodies


FIRST = 'Grüß "dich", und;\nso\tweiter'
QUOTED = '"' + FIRST.replace('"', '""') + '"'


def table(delimiter, number="2.5", header=("question", "answer")):
    return "".join(
        delimiter.join(r) + "\n" for r in [header, (QUOTED, number), ('a 5" nail', "007")]
    )


TABLES = {
    "commas": table(","),
    "excel": table(",").replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": table(",").replace("\n", "\r"),
    "semicolons": "sep=;\n" + table(";", "2,5"),
    "unicode text": table("\t").replace("\n", "\r\n").encode("utf-16"),
    "typed": table(", ", header=("Question", "Expected Answer")).rstrip(),
    "title and empty rows": "My cases,\n,\n" + table(",") + ",\n\n",
    "joined": table(",") + "question,answer\n",
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_reads_alike_however_it_was_saved(run, form):
    result, _ = run("agree", TABLES[form])
    cases = [(c["prompt"], c["grader"], c["expected"]) for c in json.loads(result.stdout)["cases"]]
    assert cases == [
        ({"prompt": FIRST}, "number", "2.5"),
        ({"prompt": 'a 5" nail'}, "exact", "007"),
    ]
    _, bodies = run("ties", TABLES[form])
    assert [body["messages"] for body in bodies] == [[user(FIRST)], [user('a 5" nail')]]


@pytest.mark.parametrize(
    ("content", "prompts"),
    [
        ('prompt\none, two\n"three\nfour"\n', ["one, two", "three\nfour"]),
        (",text\n0, one \n", [" one "]),
        ("Question, if I may: why?\nprompt\n", ["Question, if I may: why?", "prompt"]),
        ("Define: prompt, query, problem\nThanks\n", ["Define: prompt, query, problem", "Thanks"]),
        ("Question, if I may: why?\nOh, hi\n", ["Question, if I may: why?", "Oh, hi"]),
        ("Hi\nInput, then output\nOh, hi\n", ["Hi", "Input, then output", "Oh, hi"]),
        ("Well, hello\nOne, two\n", ["Well, hello", "One, two"]),
    ],
)
def test_a_header_is_told_from_a_prompt(run, content, prompts):
    _, bodies = run("ties", content)
    assert [body["messages"][0]["content"] for body in bodies] == prompts


def test_cells_may_hold_lists_and_choices(run):
    content = 'question,system,A,B,ideal\nQ,Be brief.,x,y,B\nR,,,,"[""a"", ""B""]"\n'
    result, bodies = run("agree", content, says=lambda call: "B")
    assert json.loads(result.stdout)["score"] == 1
    assert [BRIEF, user(LETTERED)] in [body["messages"] for body in bodies]


@pytest.mark.parametrize(
    ("command", "name", "content", "cause"),
    [
        ("ties", "a.csv", "Frage\nWarum?\n", "line 1: this is no JSON, and no header"),
        ("ties", "a.txt", "frage\tantwort\nWarum?\tDarum\n", "line 1: this is no JSON"),
        ("agree", "a", 'prompt,answer\n"a\nb",1\nc,2,5\n', "line 4: cell 3 has no name"),
        ("agree", "a", 'prompt,answer\na,1\n"b,2\nc,3\n', "line 3: a quote opens a cell"),
        ("agree", "a", 'prompt,answer\n"Hi" he said,1\n', "line 2: text follows the quote"),
        ("agree", "a", "prompt,answer\na,\n", 'line 2: a case needs "expected"'),
        ("agree", "a", "prompt,answer,Answer\na,1,2\n", 'line 1: two columns are named "answer"'),
        ("agree", "a", "prompt;answer\na;1,234\n", "line 2: in a table with semicolons"),
        ("agree", "a", "prompt;ideal\na;['x', 'y']\n", 'line 2: "ideal" holds a value as Python'),
        ("agree", "a", b"prompt,answer\na,1\n\xe9,2\n", "line 3: byte 0xE9 is not UTF-8"),
        ("agree", "a.xlsx", b"PK\x03\x04\x14\x01", "a workbook or an archive: save it as CSV"),
    ],
)
def test_a_bad_table_is_refused_with_its_line_and_cause(run, command, name, content, cause):
    result, bodies = run(command, content, name=name, status=2)
    assert cause in result.stderr and not bodies
