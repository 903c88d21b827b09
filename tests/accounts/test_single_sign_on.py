import json
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from playwright.async_api import expect

from tests.support.browser import press
from tests.support.network import free_port, is_listening
from tests.support.programs import NODE_MODULES
from tests.support.waiting import eventually

PROVIDER = Path(__file__).parents[1] / "support" / "provider.js"
GROUPS = [{"group": "staff", "role": "member"}, {"group": "leads", "role": "admin"}]


@pytest.fixture
async def provider(tmp_path):
    if not (NODE_MODULES / "oidc-provider").is_dir():
        pytest.skip("the OpenID Connect provider is not installed")
    port, sayso_port, accounts = free_port(), free_port(), tmp_path / "accounts.json"
    command = ["node", PROVIDER, str(port), f"http://127.0.0.1:{sayso_port}", accounts]
    with subprocess.Popen(command) as process:  # noqa: ASYNC220
        process.url, process.sayso_port = f"http://127.0.0.1:{port}", sayso_port
        process.set_accounts = lambda **claims: accounts.write_text(json.dumps(claims))
        try:
            await eventually(lambda: is_listening(port), 60)
            yield process
        finally:
            process.kill()


@pytest.fixture
async def sayso(start_sayso, provider):
    oidc = {"issuer": provider.url, "client_secret": "client-secret", "label": "Example ID"}
    return await start_sayso(server={"port": provider.sayso_port}, oidc=oidc, oidc_groups=GROUPS)


async def roles(sayso):
    return {user["name"]: user["role"] for user in (await sayso.admin.api.get("users")).json()["users"]}


async def test_groups_become_roles_at_each_sign_in(sayso, provider, browser):
    wanted = f"{sayso.url}/projects/{sayso.project.id}/chat"

    async def sign_in(groups):
        # The provider's name for this person is that of a user whom Sayso already has.
        provider.set_accounts(s1={"preferred_username": "admin", "groups": groups})
        page = await browser.window(wanted)
        await page.get_by_role("link", name="Sign in with Example ID").click()
        await page.get_by_label("Login").fill("s1")
        await press(page, "Go")
        return page

    await (await sign_in(["leads", "staff"])).wait_for_url(wanted)
    assert (await roles(sayso))["admin2"] == "admin"
    await (await sign_in(["staff"])).wait_for_url(wanted)
    assert (await roles(sayso))["admin2"] == "member"
    await expect((await sign_in([])).get_by_text("in no group that has a role")).to_be_visible()
    assert await roles(sayso) == {"admin": "admin", "member": "member", "viewer": "viewer"}


async def test_callback_from_another_browser_is_refused(sayso):
    async with httpx.AsyncClient(base_url=sayso.url) as http:
        sent = dict(parse_qsl(urlsplit((await http.get("/oidc/begin")).headers["location"]).query))
        forged = await http.get("/oidc/callback", params={"code": "x", "state": "someone else's"})
        bad_code = await http.get("/oidc/callback", params={"code": "x", "state": sent["state"]})

    assert sent["code_challenge_method"] == "S256"
    assert (forged.status_code, bad_code.status_code) == (401, 401)
    assert "not begun in this browser" in forged.text


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def test_oauth_only_client_finds_the_provider_and_calls_a_tool(sayso, provider, start_sayso):
    provider.set_accounts(s2={"preferred_username": "kim", "groups": ["staff"]})
    memory, answer, back = Memory(), {}, f"{provider.url}/back"

    async def log_in(url):
        async with httpx.AsyncClient(follow_redirects=True) as http:
            form = await http.get(url)
            answer.update((await http.get(form.url, params={"login": "s2"})).url.params)

    async def code():
        return AuthorizationCodeResult(**answer)

    about = OAuthClientMetadata(
        redirect_uris=[back], token_endpoint_auth_method="none", grant_types=["authorization_code"]
    )
    async with Client(
        f"{sayso.url}/mcp", auth=OAuthClientProvider(f"{sayso.url}/mcp", about, memory, log_in, code)
    ) as client:
        result = await client.call_tool("calculator", {"operation": "add", "a": 1, "b": 2})

    assert result.structured_content["result"] == 3
    assert (await sayso.admin.audit(action="call"))[0]["user"] == "kim"

    async def refusal(url, token=memory.tokens.access_token):
        async with httpx2.AsyncClient() as http:
            response = await http.post(url, json={}, headers={"Authorization": f"Bearer {token}"})
        assert response.status_code == 401
        return response.json()["error"]["message"]

    elsewhere = await start_sayso(oidc={"issuer": provider.url}, oidc_groups=GROUPS)
    other_issuer = await start_sayso(
        oidc={"issuer": f"{provider.url}/", "audience": f"{sayso.url}/mcp"}, oidc_groups=GROUPS
    )
    assert "aud" in await refusal(f"{elsewhere.url}/mcp")
    assert "iss" in await refusal(f"{other_issuer.url}/mcp")
    assert "signature" in await refusal(f"{sayso.url}/mcp", memory.tokens.access_token[:-8] + "A" * 8)
    assert "unknown" in await refusal(f"{sayso.url}/api/projects/{sayso.project.id}/rules")
