import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.audit.origin import BEYOND_DOUBT, CONVINCING, LONG_VALUE, SHORTEST_LABEL, find_origin

RULES = "You are a support agent for a parcel company. Answer briefly, and never promise a refund."
DATED = {"before": "Current date: 2026-06-21 14:32:", "after": f"\n{RULES}"}
PROMPT = f'import time\ndef build():\n    return f"Current date: {{time.ctime()}}\\n{RULES}"\n'


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """The project is `work/app`, so that a file can be put beside it and above it."""
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    root = tmp_path / "work/app"
    root.mkdir(parents=True)

    def find(files, *, before="", after="", call_site=None, framework=None):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return find_origin(root, before=before, after=after, call_site=call_site, framework=framework)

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
        ("a.toml", f'model = "m"\nsystem = "Current date: {{now}}\\n{RULES}"\nsize = 1'),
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
    assert "a.py:3 or b.py:3" in found.note


@pytest.mark.parametrize("text", ["time.ctime()", "time.ctime() + RULES", "f'{time.ctime()}\\n{RULES}'"])
def test_a_line_with_no_text_of_its_own_is_not_named(origin, text):
    files = {"a.py": f'import time\nRULES = "{RULES}"\nllm(system={text})'}
    assert origin(files, before="Sun 14:3", after=RULES, call_site="/x/a.py:3").place is None


@pytest.mark.parametrize(
    "between",
    ["Parcels. The current time is ", "Parcels ", "48213\n", "48213\n- ", "包裹。现在是", '["a"] and '],
)
def test_a_line_is_not_named_across_other_text(origin, between):
    files = {"a.py": 'p = f"Sign every answer as {shop}"'}
    assert origin(files, before=f"Sign every answer as {between}2026-06-21 14:3").place is None


@pytest.mark.parametrize(
    "value",
    ["", "\n14:3", "ann@exa", "Sunday, June 21, 2026 at 2:3", "Sun Jun 21 14:3", '{\n "shop": ["Parcels"],\n "day": "'],
)
def test_the_start_of_the_value_may_stand_between(origin, value):
    assert origin({"a.py": 'p = f"Context of the call: {value}"'}, before=f"Context of the call: {value}").place


def test_text_inside_a_json_value_is_not_part_of_the_value(origin):
    files = {"a.py": 'p = f"Sign every answer as {shop}"'}
    assert origin(files, before='{"rule": "Sign every answer as Parcels", "time": "14:3').place is None


@pytest.mark.parametrize(
    ("lead", "length"), [("Rules, and ", CONVINCING), ("Rules. ", SHORTEST_LABEL), ("Rules\n", SHORTEST_LABEL)]
)
def test_how_much_text_must_adjoin(origin, lead, length):
    for label, place in (("x" * length, "a.py:1"), ("x" * (length - 1), None)):
        assert origin({"a.py": f'p = f"{label} {{now}}"'}, before=f"{lead}{label} 14:3").place == place


@pytest.mark.parametrize(
    ("label", "value", "place"),
    [(BEYOND_DOUBT, LONG_VALUE, "a.py:1"), (BEYOND_DOUBT - 1, LONG_VALUE, None), (BEYOND_DOUBT, LONG_VALUE - 1, None)],
)
def test_the_other_literal_may_be_missing_only_beyond_a_long_value(origin, label, value, place):
    files = {"a.py": f'p = f"{"x" * label} {{documents}} Answer now."'}
    assert origin(files, before=f"{'x' * label} ", after="y" * value).place == place


def test_the_line_whose_words_lead_up_to_the_value_wins(origin):
    files = {"a.py": f'stamp = f"Current date: {{now}}"\np = f"{{stamp}}\\n{RULES}"'}
    assert origin(files, **DATED).place == "a.py:1"


def test_a_value_in_one_string_of_a_yaml_file(origin):
    files = {
        "agents.yaml": "clerk:\n  role: Clerk\n  goal: >\n    Settle ticket {ticket} today\n  backstory: 'Kind.'\n"
    }
    assert origin(files, before="Your personal goal is: Settle ticket ", after=" today").place == "agents.yaml:4"


def test_an_edit_at_the_end_of_the_prompt_but_not_text_added_after_it(origin):
    assert origin({"a.py": f'p = "{RULES} Version 2"'}, before=f"{RULES} Version ").place == "a.py:1"
    assert origin({"a.py": f'p = "{RULES}"'}, before=f"{RULES} ").place is None


def test_broken_and_installed_files_are_passed_over(origin):
    files = {"a.py": PROMPT, "broken.py": "Current date: (", "node_modules/b.py": PROMPT}
    assert origin(files, **DATED, call_site="<stdin>").place == "a.py:3"


@given(value=st.text("0123456789-: ", min_size=1, max_size=40), cut=st.integers(0, 40))
def test_the_change_may_begin_anywhere_in_the_value(tmp_path_factory, value, cut):
    root = tmp_path_factory.mktemp("project")
    (root / "a.py").write_text(PROMPT)
    before, after = f"Current date: {value[:cut]}", f"{value[cut + 1 :]}\n{RULES}"
    assert find_origin(root, before=before, after=after, call_site=None, framework=None).place == "a.py:3"


def test_a_recorded_copy_of_the_prompt_does_not_outrank_its_template(origin):
    files = {"a.py": 'p = f"Current date: {now}"', "sent.txt": f"Current date: 2026-06-21 14:32:07\n{RULES}"}
    assert origin(files, **DATED).place == "a.py:1"


def test_an_edit_below_a_template_is_not_blamed_on_it(origin):
    files = {"a.py": f'p = f"Current date: {{now}}"\nq = "{RULES} Refunds take 30 days to arrive."'}
    before = f"Current date: 2026-06-21\n{RULES} Refunds take "
    assert origin(files, before=before, after=" days to arrive.").place == "a.py:2"


def test_a_line_that_only_prints_the_text_is_passed_over(origin):
    files = {"a.py": "print(f'Now: {n}')\nlog.info('Now: %s', n)\nprint(llm(system=f'Now: {n}'))"}
    assert origin(files, before="Now: Sun 14:3").place == "a.py:3"


SITE = "lib/python3.12/site-packages"
ADDED = {"before": "Sign every answer as Parcels.\n- The current time is 2026-06-21 14:3", "after": ".\n</notes>"}
AGENT = {"a.py": 'rules = f"Sign every answer as {shop}."'}
ADDS = 'notes = []\nnotes.append(f"The current time is {time}.")'


@pytest.mark.parametrize("environment", [".venv", "env", "../venv", "../../bot/.venv", "../../active"])
def test_a_frameworks_line_is_found_in_the_programs_environment(origin, tmp_path, monkeypatch, environment):
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    files = AGENT | {f"{environment}/{SITE}/agno/notes.py": ADDS}
    found = origin(files, **ADDED, framework="agno", call_site=f"{tmp_path}/bot/jobs/a.py:1")
    assert (found.place, found.code, found.is_library) == ("agno/notes.py:2", ADDS.split("\n")[1], True)
    assert "not yours" in found.note and "`add_datetime_to_context`" in found.note


def test_the_nearest_environment_is_the_only_one_read(origin):
    files = {f".venv/{SITE}/agno/near.py": ADDS, f"../venv/{SITE}/agno/far.py": ADDS}
    assert origin(files, **ADDED, framework="agno").place == "agno/near.py:2"


def test_cachetops_own_environment_is_the_last(origin, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    assert origin({"../../site-packages/agno/a.py": ADDS}, **ADDED, framework="agno").place == "agno/a.py:2"


def test_a_log_with_no_framework_goes_by_the_call_site_or_the_imports(origin, tmp_path):
    files = {f"../../x/y/{SITE}/helper/a.py": ADDS, f".venv/{SITE}/agno/a.py": ADDS}
    assert origin(files, **ADDED).place is None
    assert origin({}, **ADDED, call_site=f"{tmp_path}/x/y/{SITE}/helper/main.py:9").place == "helper/a.py:2"
    assert origin({"a.py": "from agno.agent import Agent"}, **ADDED).place == "agno/a.py:2"


@pytest.mark.parametrize(
    ("framework", "folder", "file"),
    [("mastra", "node_modules", "@mastra/core/a.js"), ("langchain", f"env/{SITE}", "langchain_core/a.js")],
)
def test_a_framework_of_several_packages(origin, framework, folder, file):
    files = {f"{folder}/{file}": "add(`The current time is ${now}.`)", f"env/{SITE}/langchain/a.py": ""}
    found = origin(files, **ADDED, framework=framework)
    assert found.place == f"{file}:1"
    assert "is true" not in found.note


def test_a_frameworks_twin_lines_are_all_counted(origin):
    files = {f".venv/{SITE}/agno/{name}.py": ADDS for name in "abcd"}
    assert origin(files, **ADDED, framework="agno").place == "agno/a.py:2 or agno/b.py:2 or 2 more"


def test_the_option_is_named_without_the_frameworks_source(origin):
    found = origin(AGENT, **ADDED, framework="agno")
    assert found.place is None
    assert "`add_datetime_to_context`" in found.note


def test_the_same_words_in_the_project_and_the_framework_are_no_answer(origin):
    found = origin({"a.py": ADDS, f".venv/{SITE}/agno/a.py": ADDS}, **ADDED, framework="agno")
    assert found.place is None
    assert "a.py:2 or agno/a.py:2" in found.note


def test_the_projects_text_wins_over_a_frameworks_wrapping(origin):
    files = {f".venv/{SITE}/crewai/en.json": '{"a": "Your personal goal is: {goal}", "b": "Go on."}'}
    files["a.py"] = 'goal = f"{ticket} is to be settled"'
    around = {"before": "Your personal goal is: 4", "framework": "crewai"}
    assert origin(files, **around, after=" is to be settled").place == "a.py:1"
    assert origin({}, **around).place == "crewai/en.json:1"


@pytest.mark.parametrize("framework", ["../private", "*", "a\0"])
def test_a_logged_name_leads_to_no_other_folder(origin, framework):
    files = {".venv/lib/python3.12/private/a.py": ADDS, f".venv/{SITE}/other/a.py": ADDS}
    assert origin(files, **ADDED, framework=framework, call_site="/no\0where/a.py:1").place is None
