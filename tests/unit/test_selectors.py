import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster_kube.syntax.names import check_label, is_dns_label, is_dns_subdomain
from muster_kube.syntax.selectors import (
    FieldRequirement,
    Operator,
    Requirement,
    SelectorError,
    matches,
    parse_fields,
    parse_labels,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "key", "operator", "values"),
    [
        ("app=web", "app", Operator.IN, ("web",)),
        (" app\t==\nweb ", "app", Operator.IN, ("web",)),
        ("app=", "app", Operator.IN, ("",)),
        ("app!=web", "app", Operator.NOT_IN, ("web",)),
        ("app in(web, db,web)", "app", Operator.IN, ("db", "web")),
        ("app notin ()", "app", Operator.NOT_IN, ("",)),
        ("app in (a,,b)", "app", Operator.IN, ("", "a", "b")),
        ("app in (a,)", "app", Operator.IN, ("", "a")),
        ("in in (notin)", "in", Operator.IN, ("notin",)),
        ("example.com/app", "example.com/app", Operator.EXISTS, ()),
        ("! app", "app", Operator.DOES_NOT_EXIST, ()),
        ("gen>3", "gen", Operator.GREATER_THAN, ("3",)),
        ("gen<007", "gen", Operator.LESS_THAN, ("007",)),
    ],
)
def test_each_form_parses_to_one_requirement(text, key, operator, values):
    assert parse_labels(text) == (Requirement(key, operator, values),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("app=web,", "expected a label key but found the end"),
        (",app", "expected a label key but found ','"),
        ("!app=web", "expected ',' or the end but found '='"),
        ("app web", "expected one of =, ==, in, !=, notin, >, < but found 'web'"),
        ("app===web", "expected a label value but found '='"),
        ("app in web", "expected '(' but found 'web'"),
        ("app in (web", "expected ',' or ')' but found the end"),
        ("app in (a b)", "expected ',' or ')' but found 'b'"),
        ("app in (a,,)", "expected a label value after ',,'"),
        ("gen>x", "'x' is not a 64-bit integer"),
        ("gen>9223372036854775808", "is not a 64-bit integer"),
        ("gen>-1", "'-1' is not a label value"),
        ("app=wéb", "'wéb' is not a label value"),
        ("app=" + "x" * 64, "is not a label value: use at most 63"),
        ("-app", "'-app' is not a label key"),
        ("Example.com/app", "a lowercase DNS name"),
        ("a/b/c", "is not a label key"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(SelectorError) as refusal:
        parse_labels(text)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("app=web,gen>9,gen<11,blank=,!absent", True),
        ("app=web,gen>10", False),
        ("absent!=web,absent notin (web)", True),
        ("absent=", False),
        ("blank", True),
        ("!blank", False),
        ("app>0", False),
        ("absent<1", False),
        ("spaced>0", False),
        ("huge>0", False),
    ],
)
def test_labels_match_when_every_requirement_holds(text, expected):
    labels = {"app": "web", "gen": "10", "blank": "", "spaced": "1_0", "huge": "9" * 20}
    assert matches(parse_labels(text), labels) is expected


def test_field_selectors_have_three_operators_and_skip_empty_terms():
    assert parse_fields(",a=1,,b==,c!=3") == (
        FieldRequirement("a", True, "1"),
        FieldRequirement("b", True, ""),
        FieldRequirement("c", False, "3"),
    )


@pytest.mark.parametrize("text", ["a", "a=b,c", "a=b=c", "a===b", r"a=\b", "a=b\\", "a in (b)"])
def test_a_field_selector_needs_an_operator_and_proper_escapes(text):
    with pytest.raises(SelectorError, match=r"no operator|not escaped"):
        parse_fields(text)


@seeded
@given(st.text("ab\\,=! \n"))
def test_any_field_value_survives_escaping(value):
    escaped = value.replace("\\", r"\\").replace(",", r"\,").replace("=", r"\=")
    assert parse_fields(f"a={escaped},b!=c")[0] == FieldRequirement("a", True, value)


@seeded
@given(st.text("ain1/=!(),<>\\ \n\0\x1b"), st.sampled_from([parse_labels, parse_fields]))
def test_any_text_is_parsed_or_refused_in_one_printable_line(text, parse):
    try:
        assert len(parse(text)) <= text.count(",") + 1
    except SelectorError as error:
        assert str(error).isprintable()


def test_dns_names_have_their_limits():
    assert is_dns_label("a" * 63)
    assert not any(map(is_dns_label, ["", "a" * 64, "a.b", "A", "-a", "a-", "a\n"]))
    assert is_dns_subdomain("a" * 251 + ".b")
    assert not any(map(is_dns_subdomain, ["", "a" * 254, "a..b", "a.", "a_b", "a\n"]))


@pytest.mark.parametrize(("key", "value"), [("", ""), ("/a", ""), ("a/", ""), ("a", "b\n")])
def test_a_malformed_label_is_refused(key, value):
    with pytest.raises(ValueError, match="is not a label"):
        check_label(key, value)
