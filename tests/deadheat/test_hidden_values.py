"""Hiding a value loses no difference that a reader or a resume relies on."""

from deadheat.engines.common.settings import SettingOutcome
from deadheat.loadgen.common.harmless import fingerprinted, kept_distinct, screen_args
from deadheat.loadgen.common.redaction import Redactor
from deadheat.reports.store.withholding import screen_plan
from deadheat.tuning.outcome import describe


def test_settings_that_were_read_back_still_differ_once_they_are_hidden():
    redact = Redactor()
    screen_args(["house-quant", "other-quant"], redact.withhold)
    first, second = (
        SettingOutcome(name="quantization", asked=None, status="confirmed", effective=value).masked(redact).effective
        for value in ("house-quant", "other-quant")
    )
    assert first != second
    assert "quant" not in first + second


def test_a_shell_variable_that_holds_the_engines_version_does_not_hide_an_upgrade():
    redact = Redactor()
    redact.add_inherited({"ENGINE_VERSION": "0.32.0+cu128", "OLD_BUILD": "nightly-3f9a1c", "BUILD": "nightly-77b2e0"})
    assert kept_distinct("0.32.0+cu128", redact) == "0.32.0+cu128"
    assert kept_distinct("nightly-3f9a1c", redact) != kept_distinct("nightly-77b2e0", redact)


def test_values_that_differ_have_different_placeholders_even_with_asterisks_in_them():
    assert fingerprinted("a ***bold*** one") != fingerprinted("a ***bold*** two")
    assert describe({"args": ["--parser", "house"]}) != describe({"args": ["--parser", "other"]})
    assert screen_args(["-cc.mode=3"], fingerprinted) == ["-cc.mode=3"]


def test_a_described_adapters_routes_are_screened():
    routes = {"health_route": "/health?key=q8Zr2x", "read_back": {"version": "/info?key=q8Zr2x#version"}}
    saved = screen_plan({"adapters": {"mine": routes}}, fingerprinted)
    hidden = fingerprinted("q8Zr2x")
    assert saved["adapters"]["mine"] == {
        "health_route": f"/health?key={hidden}",
        "read_back": {"version": f"/info?key={hidden}#version"},
    }
    assert screen_plan(saved, fingerprinted) == saved
