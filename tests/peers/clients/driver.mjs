// What the two TypeScript clients share: the line protocol of ../README.md, and their answers to a server.
import { createInterface } from 'node:readline';

export const info = { name: 'sdk-driver', version: '1.0.0' };
export const capabilitiesFor = ({ opens_links }) => ({
  elicitation: opens_links ? { form: {}, url: {} } : { form: {} },
  sampling: {},
  roots: {},
});

const events = [];

export const answers = {
  elicit({ params }) {
    if (params.mode !== 'url') return { action: 'accept', content: { answer: `yes to ${params.message}` } };
    events.push({ kind: 'link', value: params.url });
    return { action: 'accept' };
  },
  sample: ({ params }) => ({
    role: 'assistant',
    model: 'test-model',
    content: { type: 'text', text: `reply to ${params.messages[0].content.text}` },
  }),
  roots: () => ({ roots: [{ uri: 'file:///projects/demo' }] }),
};

export const recorders = {
  log: ({ params }) => void events.push({ kind: 'log', value: params.data }),
  updated: ({ params }) => void events.push({ kind: 'resource_updated', value: params.uri }),
  toolsChanged: () => void events.push({ kind: 'tools_changed', value: null }),
};

export function openTransport(target, { Http, Sse, Stdio }) {
  if (target.transport === 'stdio') return new Stdio({ command: target.command, args: target.args });
  const headers = target.token ? { Authorization: `Bearer ${target.token}` } : {};
  const Transport = { http: Http, sse: Sse }[target.transport];
  return new Transport(new URL(target.url), { requestInit: { headers } });
}

function operations({ client, call, subscribe, watchTools }) {
  let started;
  const onprogress = ({ progress, total }) => events.push({ kind: 'progress', value: `${progress}/${total}` });
  return {
    list_tools: () => client.listTools(),
    list_prompts: () => client.listPrompts(),
    list_resources: () => client.listResources(),
    call: (params) => call(params),
    get_prompt: (params) => client.getPrompt(params),
    read: (params) => client.readResource(params),
    start(params) {
      const abort = new AbortController();
      started = { abort, result: call(params, { onprogress, signal: abort.signal }) };
      started.result.catch(() => {}); // `finish` reports a failure; a cancelled call always rejects.
    },
    finish: () => started.result,
    cancel: () => started.abort.abort('no longer needed'),
    subscribe: async ({ uri }) => void (await subscribe(uri)),
    watch_tools: async () => void (await watchTools()),
    events: () => events.splice(0),
  };
}

export async function drive(connect) {
  let connection, perform;
  async function step({ op, ...params }) {
    if (connection) return perform[op](params);
    connection = await connect(params);
    perform = operations(connection);
    return { revision: connection.revision };
  }
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = await step(JSON.parse(line)).then(
      (result) => ({ result: result ?? null }),
      (error) => ({ error: String(error) }),
    );
    console.log(JSON.stringify(answer));
  }
  await connection?.client.close();
}
