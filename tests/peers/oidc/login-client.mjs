// login-client.mjs ts1|ts2 URL REDIRECT_URI [METADATA_DOCUMENT]
// An official SDK client that knows only the gateway's URL. For each tool's name on its input, it prints `{result}`.
// When the user must sign in, it prints `{open}`, and reads the address that the browser ends at.
import { createInterface } from 'node:readline';

const [line, url, redirectUrl, document] = process.argv.slice(2);
const sdk =
  line === 'ts2'
    ? await import('@modelcontextprotocol/client')
    : {
        ...(await import('@modelcontextprotocol/sdk/client/index.js')),
        ...(await import('@modelcontextprotocol/sdk/client/auth.js')),
        ...(await import('@modelcontextprotocol/sdk/client/streamableHttp.js')),
      };

const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const readLine = async () => (await input.next()).value;

let signInAddress;
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadataUrl: document || undefined,
  clientMetadata: { client_name: 'An SDK', redirect_uris: [redirectUrl], token_endpoint_auth_method: 'none' },
  redirectToAuthorization: (address) => void (signInAddress = address),
};
for (const name of ['clientInformation', 'tokens', 'codeVerifier', 'discoveryState']) {
  authProvider[name] = () => saved[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (saved[name] = value);
}

let transport;

// The SDK throws when the user must go to the browser; after that, the step is taken again.
async function signingIn(step) {
  try {
    return await step();
  } catch (error) {
    if (!(error instanceof sdk.UnauthorizedError)) throw error;
    console.log(JSON.stringify({ open: signInAddress }));
    const query = new URL(await readLine(), redirectUrl).searchParams;
    await transport.finishAuth(line === 'ts2' ? query : query.get('code'));
    return step();
  }
}

async function connect() {
  const client = new sdk.Client({ name: 'login-client', version: '1' }, { versionNegotiation: { mode: 'auto' } });
  transport = new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });
  await client.connect(transport);
  return client;
}

let client;
for (let name; (name = await readLine()); ) {
  client ??= await signingIn(connect);
  console.log(JSON.stringify({ result: await signingIn(() => client.callTool({ name, arguments: {} })) }));
}
await client?.close();
