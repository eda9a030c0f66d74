// The 1.x TypeScript SDK as a client.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport as Sse } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport as Stdio } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as Http } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import * as types from '@modelcontextprotocol/sdk/types.js';
import { answers, capabilitiesFor, drive, info, openTransport, recorders } from './driver.mjs';

await drive(async (target) => {
  const client = new Client(info, { capabilities: capabilitiesFor(target) });
  client.setRequestHandler(types.ElicitRequestSchema, answers.elicit);
  client.setRequestHandler(types.CreateMessageRequestSchema, answers.sample);
  client.setRequestHandler(types.ListRootsRequestSchema, answers.roots);
  client.setNotificationHandler(types.LoggingMessageNotificationSchema, recorders.log);
  client.setNotificationHandler(types.ResourceUpdatedNotificationSchema, recorders.updated);
  client.setNotificationHandler(types.ToolListChangedNotificationSchema, recorders.toolsChanged);

  // This client tells the agreed revision to its transport alone.
  let revision;
  const transport = openTransport(target, { Http, Sse, Stdio });
  const tellTransport = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (agreed) => {
    revision = agreed;
    tellTransport?.(agreed);
  };
  await client.connect(transport);
  if (client.getServerCapabilities().logging) await client.setLoggingLevel('info');

  return {
    client,
    revision,
    call: (params, options) => client.callTool(params, undefined, options),
    subscribe: (uri) => client.subscribeResource({ uri }),
    watchTools: () => {},
  };
});
