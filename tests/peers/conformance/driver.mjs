// The "client" of the suite's client scenarios: the gateway, put in front of the scenario's server
// and used for all that it lists. Usage: TRUNKLINE_BIN=PATH node driver.mjs URL
//
// It speaks 2025-11-25 to the gateway, so every header, `_meta` key and retry that a 2026-07-28
// scenario sees is the gateway's own work.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';

// Short of the suite's own limit, which would leave the gateway running.
const GIVE_UP_MS = 25_000;
const MAX_SIGN_INS = 3;
const SCENARIO = process.env.MCP_CONFORMANCE_SCENARIO;
const CONTEXT = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');
const SAMPLES = { string: 'word', number: 2, integer: 3, boolean: true, object: {}, array: [] };

function credentials() {
  if (!SCENARIO.startsWith('auth/')) return undefined;
  if (SCENARIO === 'auth/basic-cimd') {
    return { authorization_code: { client_id: 'https://conformance-test.local/client-metadata.json' } };
  }
  const { client_id, client_secret, issuer } = CONTEXT;
  return { authorization_code: { client_id, client_secret, issuer } };
}

function startGateway(folder, url) {
  const config = join(folder, 'trunkline.json');
  const upstreams = { scenario: { url, prefix: '', roots: true, credentials: credentials() } };
  writeFileSync(config, JSON.stringify({ state_dir: 'state', upstreams }));
  const listeners = ['--listen', '127.0.0.1:0', '--admin-listen', '127.0.0.1:0'];
  return spawn(process.env.TRUNKLINE_BIN, ['serve', '-c', config, ...listeners], {
    env: { ...process.env, TRUNKLINE_LOG: 'info', NO_PROXY: 'localhost' },
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: GIVE_UP_MS,
    killSignal: 'SIGKILL',
  });
}

function addressOf(gateway) {
  return new Promise((resolve, reject) => {
    const log = createInterface({ input: gateway.stderr });
    log.on('close', () => reject(new Error('the gateway ended before it listened')));
    log.on('line', (line) => {
      console.error(line);
      const entry = line.startsWith('{') ? JSON.parse(line) : {};
      if (entry.message === 'listening' && entry.listener === 'mcp') resolve(entry.url);
    });
  });
}

function acceptDefaults({ params }) {
  const fields = Object.entries(params.requestedSchema.properties);
  const content = fields.map(([name, field]) => [name, field.default ?? SAMPLES[field.type]]);
  return { action: 'accept', content: Object.fromEntries(content) };
}

function sampleCall({ name, inputSchema: { required = [], properties } }) {
  const values = required.map((key) => [key, SAMPLES[properties[key].type] ?? null]);
  return { name, arguments: Object.fromEntries(values) };
}

function callsFor(tools) {
  switch (SCENARIO) {
    case 'json-schema-ref-no-deref':
      return []; // Its server lists a tool, and takes no calls.
    case 'json-schema-2020-12-preservation': {
      const { inputSchema } = tools.find(({ name }) => name === 'json_schema_2020_12_tool');
      return [{ name: 'json_schema_echo', arguments: { schema: inputSchema } }];
    }
    default:
      return CONTEXT.toolCalls ?? tools.filter(({ name }) => name !== 'man').map(sampleCall);
  }
}

async function useEverything(client) {
  const { tools } = await client.listTools();
  for (const call of callsFor(tools)) {
    const result = await client.callTool(call);
    if (result.isError) throw new Error(`${call.name} failed: ${JSON.stringify(result)}`);
  }
  const offered = client.getServerCapabilities();
  const { resources = [] } = offered.resources ? await client.listResources() : {};
  for (const { uri } of resources) await client.readResource({ uri });
  const { prompts = [] } = offered.prompts ? await client.listPrompts() : {};
  for (const { name } of prompts) await client.getPrompt({ name });
}

// Does what a user does with the link: presses Connect, and is sent through the suite's sign-in.
async function connectAt(link) {
  const page = await (await fetch(link)).text();
  const [, action, csrf] = page.match(/action="([^"]*\/connect)"><input[^>]*value="([^"]*)"/);
  const ended = await fetch(new URL(action, link), { method: 'POST', body: new URLSearchParams({ csrf }) });
  if (!ended.ok) throw new Error(`connecting ended with ${ended.status}`);
}

async function callAfterConnecting(client) {
  for (let signIns = 0; ; signIns++) {
    const result = await client.callTool({ name: 'test-tool' });
    if (!result.isError) return;
    const link = result._meta['trunkline/error'].url;
    if (!link || signIns === MAX_SIGN_INS) throw new Error(`the call failed: ${JSON.stringify(result)}`);
    await connectAt(link);
  }
}

const client = new Client(
  { name: 'conformance-driver', version: '1.0.0' },
  { capabilities: { elicitation: {}, sampling: {}, roots: {} } },
);
client.setRequestHandler(ElicitRequestSchema, acceptDefaults);

const folder = mkdtempSync(join(tmpdir(), 'trunkline-conformance-'));
const gateway = startGateway(folder, process.argv.at(-1));
const ended = once(gateway, 'close');
try {
  await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', await addressOf(gateway))));
  await (credentials() ? callAfterConnecting(client) : useEverything(client));
} finally {
  await client.close();
  gateway.kill('SIGTERM');
  await ended;
  rmSync(folder, { recursive: true });
}
