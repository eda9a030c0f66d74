// company.mjs CALLBACK
// A company's OpenID provider on loopback, which lets no client register itself. It knows one, `gateway`, with that
// callback. It prints its issuer URL, and signs in whoever is typed into its form, as a member of the group `eng`.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import Provider from 'oidc-provider';

const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });

const provider = new Provider(issuer, {
  jwks: { keys: [privateKey.export({ format: 'jwk' })] },
  cookies: { keys: [randomUUID()] },
  clients: [
    {
      client_id: 'gateway',
      client_secret: 'only for tests: +/%',
      grant_types: ['authorization_code', 'refresh_token'],
      redirect_uris: [process.argv[2]],
    },
  ],
  claims: { email: ['email'], profile: ['groups'] },
  findAccount: (_, accountId) => ({
    accountId,
    claims: () => ({ sub: accountId, email: `${accountId}@example.com`, groups: ['eng'] }),
  }),
  // A second use of a refresh token ends its grant, which shows any race in the gateway.
  rotateRefreshToken: true,
  features: { devInteractions: { enabled: false }, registration: { enabled: false } },
});

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === 'GET') {
    response.setHeader('content-type', 'text/html');
    return response.end(`<form method="post" action="${request.url}"><input name="user"><button>Sign in</button></form>`);
  }
  const accountId = new URLSearchParams(await text(request)).get('user');
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const serveProtocol = provider.callback();
server.on('request', (request, response) =>
  (request.url.startsWith('/interaction/') ? signIn : serveProtocol)(request, response),
);
console.log(issuer);
