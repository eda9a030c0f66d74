// Stand-ins for what a company already has: an identity provider, an MCP server and a REST API. See docs/rollout.md.
// They are for a trial on one machine only: the provider asks for no password, and nothing is kept.
import console from 'node:console';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import process from 'node:process';
import { text } from 'node:stream/consumers';
import { URL, URLSearchParams } from 'node:url';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import Provider from 'oidc-provider';
import { z } from 'zod';

const GATEWAY = 'http://127.0.0.1:8080';
const ISSUER = 'http://127.0.0.1:9000';
const BILLING = 'http://127.0.0.1:9001';
const TICKETS = 'http://127.0.0.1:9002';

const DAY = 24 * 3600;

const PEOPLE = {
  ann: { department: 'Support', groups: ['support'] },
  fay: { department: 'Finance', groups: ['finance-leads'] },
  pat: { department: 'Platform', groups: ['platform'] },
};

const provider = new Provider(ISSUER, {
  jwks: { keys: [generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' })] },
  cookies: { keys: [randomUUID()] },
  clients: [
    {
      client_id: 'gateway',
      client_secret: process.env.CLIENT_SECRET,
      grant_types: ['authorization_code', 'refresh_token'],
      redirect_uris: [`${GATEWAY}/oauth/callback`],
    },
  ],
  claims: { email: ['email'], profile: ['department', 'groups'] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, ...PEOPLE[sub] }) }),
  ttl: Object.fromEntries(['AccessToken', 'Grant', 'IdToken', 'Interaction', 'RefreshToken', 'Session'].map((kind) => [kind, DAY])),
  features: { devInteractions: { enabled: false } },
});
const serveOpenId = provider.callback();

async function serveProvider(request, response) {
  // Without its session cookie the provider asks who you are every time, so one browser can play all three people.
  request.headers.cookie = (request.headers.cookie ?? '').replace(/\b_session[^;]*;? */g, '');
  if (!request.url.startsWith('/interaction/')) return serveOpenId(request, response);

  const { params, uid } = await provider.interactionDetails(request, response);
  const accountId = new URLSearchParams(await text(request)).get('user');
  if (!Object.hasOwn(PEOPLE, accountId)) {
    const buttons = Object.keys(PEOPLE).map((name) => `<button name="user" value="${name}">${name}</button>`);
    response.setHeader('content-type', 'text/html');
    return response.end(`<h1>Sign in as</h1><form method="post" action="/interaction/${uid}">${buttons.join(' ')}</form>`);
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

async function serveBilling(request, response) {
  if (request.headers.authorization !== `Bearer ${process.env.TEAM_BILLING__TOKEN}`) return response.writeHead(401).end();

  const result = (text) => ({ content: [{ type: 'text', text }] });
  const server = new McpServer({ name: 'billing', version: '1' });
  server.registerTool('invoices', { description: 'Lists the invoices.', annotations: { readOnlyHint: true } }, () =>
    result('INV-1: 4200 euros'),
  );
  server.registerTool(
    'refund',
    { description: 'Refunds a part of an invoice.', inputSchema: { invoice: z.string(), amount: z.number() } },
    ({ invoice, amount }) => result(`Refunded ${amount} euros of ${invoice}.`),
  );
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
}

// Each person's key is `key-` and their name.
async function serveTickets(request, response) {
  if (request.url !== '/my-tickets') return response.end();
  const owner = Object.keys(PEOPLE).find((name) => request.headers.authorization === `Bearer key-${name}`);
  if (!owner) return response.writeHead(401).end();
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify({ assignee: owner, tickets: ['Charged twice for INV-1'] }));
}

for (const [address, serve] of [
  [ISSUER, serveProvider],
  [BILLING, serveBilling],
  [TICKETS, serveTickets],
]) {
  const server = createServer((request, response) =>
    serve(request, response).catch((error) => {
      console.error(error);
      response.destroy();
    }),
  );
  await once(server.listen(new URL(address).port, '127.0.0.1'), 'listening');
}
console.log('The trial servers are ready.');
