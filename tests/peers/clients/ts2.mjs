// The 2.x TypeScript SDK as a client. It tries 2026-07-28 only when asked to negotiate.
import {
  Client,
  LOG_LEVEL_META_KEY,
  SSEClientTransport as Sse,
  StreamableHTTPClientTransport as Http,
} from '@modelcontextprotocol/client';
import { StdioClientTransport as Stdio } from '@modelcontextprotocol/client/stdio';
import { answers, capabilitiesFor, drive, info, openTransport, recorders } from './driver.mjs';

await drive(async (target) => {
  const client = new Client(info, { capabilities: capabilitiesFor(target), versionNegotiation: { mode: 'auto' } });
  client.setRequestHandler('elicitation/create', answers.elicit);
  client.setRequestHandler('sampling/createMessage', answers.sample);
  client.setRequestHandler('roots/list', answers.roots);
  client.setNotificationHandler('notifications/message', recorders.log);
  client.setNotificationHandler('notifications/resources/updated', recorders.updated);
  client.setNotificationHandler('notifications/tools/list_changed', recorders.toolsChanged);
  await client.connect(openTransport(target, { Http, Sse, Stdio }));

  const revision = client.getNegotiatedProtocolVersion();
  if (client.getProtocolEra() === 'modern') {
    return {
      client,
      revision,
      call: (params, options) => client.callTool({ ...params, _meta: { [LOG_LEVEL_META_KEY]: 'info' } }, options),
      subscribe: (uri) => client.listen({ resourceSubscriptions: [uri] }),
      watchTools: () => client.listen({ toolsListChanged: true }),
    };
  }
  if (client.getServerCapabilities().logging) await client.setLoggingLevel('info');
  return {
    client,
    revision,
    call: (params, options) => client.callTool(params, options),
    subscribe: (uri) => client.subscribeResource({ uri }),
    watchTools: () => {},
  };
});
