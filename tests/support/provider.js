// A certified OpenID Connect provider on loopback: node provider.js PORT SAYSO_URL ACCOUNTS_FILE
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [port, sayso, accountsFile] = process.argv.slice(2);
const claimsOf = (sub) => ({ sub, ...JSON.parse(readFileSync(accountsFile))[sub] });
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "sayso", client_secret: "client-secret", redirect_uris: [`${sayso}/oidc/callback`] }],
  jwks: { keys: [key] },
  cookies: { keys: ["test"] },
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["preferred_username", "groups"], email: ["email"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => claimsOf(sub) }),
  extraTokenClaims: (_, token) => claimsOf(token.accountId),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: { getResourceServerInfo: () => ({ scope: "", accessTokenFormat: "jwt" }) },
  },
});

async function askForName(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URL(request.url, provider.issuer).searchParams.get("login");
  if (!accountId) {
    response.setHeader("content-type", "text/html");
    return response.end('<link rel=icon href="data:,"><form><input name=login aria-label=Login><button>Go</button>');
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const protocol = provider.callback();
createServer((request, response) => (request.url.startsWith("/interaction/") ? askForName : protocol)(request, response)).listen(
  port,
  "127.0.0.1",
);
