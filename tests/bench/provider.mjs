// An OpenID Connect provider that is quick enough for thousands of sign-ins. It keeps no state, and checks nothing:
// a browser is signed in as the claims in its `account` cookie, which is JSON in base64url. It also serves as
// an upstream's authorization server.
import { generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const LIFETIME_SECONDS = 24 * 3600;
const { publicKey, privateKey } = generateKeyPairSync('ed25519');
const keyHeader = { alg: 'EdDSA', kid: 'bench' };

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
const decode = (encoded) => JSON.parse(Buffer.from(encoded, 'base64url'));
const issuer = () => `http://127.0.0.1:${server.address().port}`;

function metadata() {
  return {
    issuer: issuer(),
    authorization_endpoint: `${issuer()}/authorize`,
    token_endpoint: `${issuer()}/token`,
    registration_endpoint: `${issuer()}/register`,
    jwks_uri: `${issuer()}/jwks`,
    scopes_supported: ['openid', 'email', 'profile', 'offline_access'],
  };
}

// The code holds the claims of the ID token that it will be exchanged for.
function callbackUrl(query, cookies) {
  const account = decode(/\baccount=([\w-]+)/.exec(cookies)[1]);
  const code = encode({ ...account, aud: query.get('client_id'), nonce: query.get('nonce') });
  return `${query.get('redirect_uri')}?${new URLSearchParams({ code, state: query.get('state') })}`;
}

function tokens(form) {
  const now = Math.floor(Date.now() / 1000);
  const claims = { ...decode(form.get('code')), iss: issuer(), iat: now, exp: now + LIFETIME_SECONDS };
  const signed = `${encode(keyHeader)}.${encode(claims)}`;
  return {
    token_type: 'Bearer',
    access_token: randomUUID(),
    // With this the gateway treats the user as one whom it can check again. No run lasts until it would.
    refresh_token: randomUUID(),
    expires_in: LIFETIME_SECONDS,
    id_token: `${signed}.${sign(null, Buffer.from(signed), privateKey).toString('base64url')}`,
  };
}

const server = createServer(async (request, response) => {
  const url = new URL(request.url, issuer());
  const reply = (body) => response.setHeader('content-type', 'application/json').end(JSON.stringify(body));
  switch (url.pathname) {
    case '/.well-known/openid-configuration':
      return reply(metadata());
    case '/jwks':
      return reply({ keys: [{ ...publicKey.export({ format: 'jwk' }), ...keyHeader }] });
    case '/register':
      response.statusCode = 201;
      return reply({ ...JSON.parse(await text(request)), client_id: randomUUID() });
    case '/authorize':
      return response.writeHead(303, { location: callbackUrl(url.searchParams, request.headers.cookie) }).end();
    case '/token':
      return reply(tokens(new URLSearchParams(await text(request))));
    default:
      return response.writeHead(404).end();
  }
});
// Closing an idle connection could fail a sign-in that has just picked it.
server.keepAliveTimeout = 0;
server.listen(0, '127.0.0.1', () => console.log(String(server.address().port)));
