import json
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
from websockets.asyncio.client import connect

from tests.support.network import free_port, is_listening
from tests.support.programs import nginx
from tests.support.waiting import eventually

NGINX_CONF = Path(__file__).parents[2] / "config/deploy/nginx.conf"


@pytest.fixture
def proxy(tmp_path):
    """The shipped nginx configuration, with only its ports and paths changed."""
    if not nginx():
        pytest.skip("nginx is not installed")
    port, sayso_port = free_port(), free_port()
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=sayso -addext subjectAltName=IP:127.0.0.1"
    files = "-keyout key.pem -out fullchain.pem"
    subprocess.run(["openssl", *certificate.split(), *files.split()], cwd=tmp_path, check=True, capture_output=True)
    site = NGINX_CONF.read_text().replace("/etc/ssl/sayso", str(tmp_path))
    site = site.replace("443", f"127.0.0.1:{port}").replace(":8080", f":{sayso_port}")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    whole = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}\n{site} }}"
    (tmp_path / "nginx.conf").write_text(whole)
    with subprocess.Popen([nginx(), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        yield port, sayso_port, ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
        process.terminate()


async def test_sign_in_socket_and_mcp_work_behind_nginx_with_tls(proxy, start_sayso):
    port, sayso_port, trust = proxy
    public = f"https://127.0.0.1:{port}"
    sayso = await start_sayso(server={"port": sayso_port, "public_url": public})
    await eventually(lambda: is_listening(port))
    call = {"name": "calculator", "arguments": {"operation": "add", "a": 1, "b": 2}}

    async with httpx.AsyncClient(verify=trust, base_url=public) as http:
        signed_in = await http.get((await sayso.link("member")).replace(sayso.url, ""))
        page = await http.get(signed_in.headers["location"])
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        result = await http.post("/mcp", json=request, headers=sayso.member.headers | {"Accept": "application/json"})
    cookie = {"Cookie": f"sayso_session={http.cookies['sayso_session']}"}
    async with connect(f"wss://127.0.0.1:{port}/ws", ssl=trust, origin=public, additional_headers=cookie) as socket:
        ready = json.loads(await socket.recv())

    assert "Secure" in signed_in.headers["set-cookie"]
    assert (page.status_code, "strict-transport-security" in page.headers) == (200, True)
    assert result.json()["result"]["structuredContent"]["result"] == 3
    assert ready["user"] == "member"
