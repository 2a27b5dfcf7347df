import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.audit.origin import find_origin
from cachetop.errors import CachetopError

RULES = "You are a support agent for a parcel company. Answer briefly, and never promise a refund."
DATED = {"before": "Current date: 2026-06-21 14:32:", "after": f"\n{RULES}"}
PROMPT = f'import time\ndef build():\n    return f"Current date: {{time.ctime()}}\\n{RULES}"\n'


@pytest.fixture
def origin(tmp_path):
    def find(files, *, before="", after="", call_site=None):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return find_origin(tmp_path, before=before, after=after, call_site=call_site)

    return find


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.py", f'x = 1\np = f"Current date: {{now}}\\n{RULES}"'),
        ("a.py", f'p = dedent(f"""\\\n    Current date: {{now:%F %T}}\n    {RULES}""")'),
        ("a.py", f'p = (\n    "Current date: %s\\n"\n    "{RULES}"\n)'),
        ("a.py", f'T = """\nCurrent date: {{}}\n{RULES}"""'),
        ("a.py", f'RULES = "{RULES}"\np = "Current date: " + now() + "\\n" + RULES'),
        ("a.py", f'parts = []\nparts.append(f"Current date: {{now}}")\nparts.append("{RULES}")'),
        ("src/a.ts", f"const p = `\nCurrent date: ${{new Date().toISOString()}}\n{RULES}`;"),
        ("a.jsx", f"let p = <b/>;\np = 'Current date: ' + now + '\\n{RULES}';"),
        ("prompts/a.j2", f"{{# the header #}}\nCurrent date: {{{{ now }}}}\n{RULES}"),
        ("a.md", f"\nCurrent date: $now\n\n{RULES}"),
        ("a.yaml", f"system: |\n  Current date: {{now}}\n  {RULES}\nmodel: m\n"),
        ("a.json", f'{{"model": "m",\n"system": "Current date: {{now}}\\n{RULES}"}}'),
    ],
)
def test_names_the_line_in_any_kind_of_template(origin, name, source):
    found = origin({name: source, "other.py": 'label = f"Current page: {n}"'}, **DATED)
    assert (found.place, found.code) == (f"{name}:2", source.split("\n")[1].strip())


def test_names_the_value_that_changed_and_not_its_neighbour(origin):
    files = {"a.py": f'p = f"""{RULES}\nDate: {{date}}\nUser: {{user}}\nBye now."""'}
    assert origin(files, before=f"{RULES}\nDate: 2026-06-2", after="\nUser: ann\nBye now.").place == "a.py:2"
    assert origin(files, before=f"{RULES}\nDate: 2026-06-21\nUser: a", after="\nBye now.").place == "a.py:3"


def test_the_nearest_of_separate_strings_wins(origin):
    files = {"a.py": f'p = f"{RULES} Date: {{date}}"\np += f"Ticket number: {{ticket}}"'}
    assert origin(files, before=f"{RULES} Date: 2026-06-21Ticket number: 4").place == "a.py:2"


def test_text_on_one_side_is_enough(origin):
    assert origin({"a.py": f'\np = f"{{now}} {RULES}"'}, before="14:3", after=f":07 {RULES}").place == "a.py:2"


def test_a_value_longer_than_the_window(origin):
    files = {"a.py": f'\np = f"Catalogue: {{catalogue}} {RULES}"'}
    assert origin(files, before='"sku": 1234, ' * 15, after=f'"x": 2}} {RULES}').place == "a.py:2"


def test_an_edited_constant(origin):
    files = {"rules.txt": f"{RULES}\nRefunds take 30 days to arrive.\nBe kind to everyone."}
    found = origin(files, before=f"{RULES}\nRefunds take ", after=" days to arrive.\nBe kind to everyone.")
    assert found.place == "rules.txt:2"


def test_a_template_that_goes_on_differently_is_not_named(origin):
    assert origin({"a.py": 'p = f"Current date: {now}. Write a poem."'}, **DATED).place is None


def test_twins_are_listed_and_not_guessed_between(origin):
    found = origin({"a.py": PROMPT, "b.py": PROMPT}, **DATED)
    assert (found.place, found.code) == (None, None)
    assert "a.py:3, b.py:3" in found.note


@pytest.mark.parametrize("call_site", ["/srv/app/bot/main.py:2", r"C:\app\bot\main.py:2"])
def test_the_call_site_chooses_between_twins_from_another_root(origin, call_site):
    callers = {"bot/main.py": "from second import build\nask(build())", "job/main.py": "import first"}
    found = origin({"first.py": PROMPT, "second.py": PROMPT, **callers}, **DATED, call_site=call_site)
    assert found.place == "second.py:3"
    assert "likeliest" in found.note


def test_the_flow_chooses_between_twins_in_one_file(origin):
    source = PROMPT + PROMPT.replace("build", "other") + "llm(system=build())\nllm(system=other())\n"
    assert origin({"a.py": source}, **DATED, call_site="/x/a.py:8").place == "a.py:6"


def test_the_flow_answers_where_there_is_no_constant_text(origin):
    source = "import uuid\nrun = uuid.uuid4()\ntext = f'{run}{load()}'\nllm(\n    system=text)"
    found = origin({"a.py": source}, call_site="/x/a.py:4")
    assert found.place == "a.py:3"
    assert found.note.startswith("Inferred")


def test_two_flows_and_no_text_is_no_answer(origin):
    source = "import uuid, time\na = str(uuid.uuid4())\nb = time.ctime()\nllm(system=[a, b])"
    found = origin({"a.py": source}, call_site="/x/a.py:4")
    assert found.place is None
    assert "a.py:2, a.py:3" in found.note


def test_a_flow_does_not_explain_a_change_amid_text_from_elsewhere(origin):
    source = "import time\nllm(system=load() + f'Time of this request: {time.ctime()}.')"
    assert origin({"a.py": source}, before=RULES, after=RULES, call_site="/x/a.py:2").place is None


def test_a_value_joined_to_a_constant_in_another_file(origin):
    main = "import time\nfrom rules import RULES\nllm(system=time.ctime() + RULES)"
    files = {"rules.py": f'RULES = "{RULES}"', "main.py": main}
    assert origin(files, before="Sun 14:3", after=RULES, call_site="/x/main.py:3").place == "main.py:3"
    unsure = origin(files, before="Sun 14:3", after=RULES)
    assert unsure.place is None
    assert "rules.py:1" in unsure.note


def test_broken_and_installed_files_are_passed_over(origin):
    files = {"a.py": PROMPT, "broken.py": "Current date: (", "node_modules/b.py": PROMPT}
    assert origin(files, **DATED, call_site="<stdin>").place == "a.py:3"


def test_a_missing_root_is_an_error(tmp_path):
    with pytest.raises(CachetopError, match="no such file"):
        find_origin(tmp_path / "gone", before="", after="", call_site=None)


@given(value=st.text("0123456789-: ", min_size=1, max_size=40), cut=st.integers(0, 40))
def test_the_change_may_begin_anywhere_in_the_value(tmp_path_factory, value, cut):
    root = tmp_path_factory.mktemp("project")
    (root / "a.py").write_text(PROMPT)
    before, after = f"Current date: {value[:cut]}", f"{value[cut + 1 :]}\n{RULES}"
    assert find_origin(root, before=before, after=after, call_site=None).place == "a.py:3"


def test_a_recorded_copy_of_the_prompt_does_not_outrank_its_template(origin):
    files = {"a.py": 'p = f"Current date: {now}"', "sent.txt": f"Current date: 2026-06-21 14:32:07\n{RULES}"}
    assert origin(files, **DATED).place == "a.py:1"


def test_an_edit_below_a_template_is_not_blamed_on_it(origin):
    files = {"a.py": f'p = f"Current date: {{now}}"\nq = "{RULES} Refunds take 30 days to arrive."'}
    before = f"Current date: 2026-06-21\n{RULES} Refunds take "
    assert origin(files, before=before, after=" days to arrive.").place == "a.py:2"


def test_a_short_label_counts_only_where_a_volatile_value_flows(origin):
    files = {"a.py": "import time\nprint(f'Now: {n}')\nllm(system=f'Now: {time.ctime()}')"}
    assert origin(files, before="Now: Sun 14:3").place == "a.py:3"
    assert origin({"a.py": "print(f'Now: {n}')"}, before="Now: Sun 14:3").place is None


@pytest.mark.parametrize(("value", "call_site"), [("datetime.now()", None), ("stamp", "/srv/bot.py:2")])
def test_a_short_label_in_a_helper_that_another_file_calls(origin, value, call_site):
    files = {
        "prompts.py": f'def build():\n    return f"Now: {{{value}}}\\n{{POLICY}}"',
        "bot.py": "from prompts import build\nllm(system=build())",
    }
    assert origin(files, before="Now: Sun 14:3", after=f"\n{RULES}", call_site=call_site).place == "prompts.py:2"
