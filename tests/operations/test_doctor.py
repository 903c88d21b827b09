import pytest

from gateway.installation import open_installation
from gateway.operations.doctor import examine
from gateway.settings.sections import Settings
from tests.support.commands import run_sayso
from tests.support.model import calls, fails, says
from tests.support.outside import Plain

SUM = ("calculator", {"operation": "multiply", "a": 1234, "b": 56})


@pytest.fixture
def findings(data_dir, database_url):
    async def findings(**sections):
        async with open_installation(Settings.model_validate(sections), data_dir) as installation:
            return {found.subject: f"{found.level} {found.text}" async for found in examine(installation)}

    return findings


@pytest.mark.parametrize(
    ("replies", "finding"),
    [
        ([calls(SUM)], "ok It answers, and makes native"),
        (
            [says("69104"), says('<tool_use>{"tool": "calculator", "arguments": {"a": 1}}</tool_use>')],
            'tool_calls = "text"',
        ),
        ([says("69104"), says("69104")], "fail It answers, but made no tool call"),
        ([fails(401)], "401"),
    ],
)
async def test_model_must_really_make_a_call(findings, scripted_model, replies, finding):
    scripted_model.queue(*replies)

    assert finding in (await findings(model={"base_url": scripted_model.url, "name": "m"}))["model"]


async def test_outside_servers_and_settings_are_tried(findings, tmp_path):
    servers = {"good": Plain(tmp_path / "plain").on_stdio, "bad": {"command": "no-such-command", "projects": ["a/b"]}}

    found = await findings(mcp_servers=servers)

    assert found["outside server good"] == "ok 1 tool."
    assert found["outside server bad"].startswith("fail")
    assert '"a/b", which does not exist' in found["settings"]


async def test_rule_for_a_misspelt_tool_is_pointed_out(findings, tmp_path):
    servers = {"up": Plain(tmp_path / "plain").on_stdio, "down": {"command": "no-such-command"}}
    rules = [{"effect": "deny", "tool": tool} for tool in ("up__cuont", "up__*", "down__any", "write_file")]

    found = await findings(mcp_servers=servers, rules=rules)

    assert found["settings"] == 'warn Rule 1 is for "up__cuont", which is no tool. Did you mean "up__count"?'


async def test_lost_table_file_fails_the_command(data_dir, database_url, tmp_path):
    (tmp_path / "pets.csv").write_text("id,kind\n1,cat\n")
    await run_sayso(data_dir, "data", "add", "pets.csv")
    assert "ok    datasource main" in (await run_sayso(data_dir, "doctor"))[0]

    next(data_dir.glob("projects/*/data/tables/*.duckdb")).unlink()

    assert "datasource main" in (await run_sayso(data_dir, "doctor", expect=1))[1]
