// Gives a script its globals, and turns what it does into messages for the gateway.
//
// The first message in is {code, input, may_ask, max_output}. Each later one answers a request, as {id, value} or
// {id, error}. The messages out are:
//
//   requests  {id, call, arguments, whole}, {id, stored}, {id, sleep}, {id, ask, schema}
//   output    {log}
//   endings   {returned, length, unhandled}, {threw, is_tool_error}, {syntax_error}
(function (send, stopIfOutOfMemory) {
  'use strict';
  const { parse, stringify, rawJSON } = JSON;
  const MAX_ERROR_LENGTH = 2000;
  const MAX_UNHANDLED = 5;
  const MIN_FREE_MEMORY = 1 << 16;

  const pending = new Map();
  const unhandled = new Map();
  let nextId = 0;
  let maxOutput, logRoom, ending;

  class ToolError extends Error {
    constructor({ message, ...details }) {
      super(message);
      Object.assign(this, details);
    }
  }
  ToolError.prototype.name = 'ToolError';

  // An integer that a number can't hold is a BigInt, which is written with the same digits.
  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };
  const keepDigits = (key, value, { source }) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const read = (text, hasLongInteger) => parse(text, hasLongInteger ? keepDigits : undefined);

  // JSON.stringify alone would write each of these as {}.
  function legible(key, value) {
    if (typeof value !== 'object') return value;
    if (value instanceof Map) {
      return [...value.keys()].every((it) => typeof it !== 'object') ? Object.fromEntries(value) : [...value];
    }
    if (value instanceof Set) return [...value];
    if (value instanceof Error) return { name: value.name, message: value.message, ...value };
    if (value instanceof RegExp) return String(value);
    return value instanceof Promise ? '[a promise: await it]' : value;
  }

  function asText(value) {
    try {
      return typeof value === 'string' ? value : (stringify(value, legible) ?? String(value));
    } catch {
      return String(value);
    }
  }

  const cut = (text, length) => text.slice(0, length).toWellFormed();

  function describe(thrown) {
    stopIfOutOfMemory(thrown);
    if (thrown === null) return 'It threw null, as the engine also does when scripts.memory has run out.';
    if (!(thrown instanceof Error)) return cut(asText(thrown), MAX_ERROR_LENGTH);
    const line = /\bscript:(\d+)/.exec(thrown.stack)?.[1];
    const title = thrown instanceof ToolError ? `ToolError (${thrown.tool}, ${thrown.code})` : thrown.name;
    return cut(`${title}${line ? ` on line ${line}` : ''}: ${thrown.message}`, MAX_ERROR_LENGTH);
  }

  function request(message) {
    // The answer comes on an empty stack, so the script's line is noted now.
    const { stack } = new Error();
    return new Promise((resolve, reject) => {
      send(stringify({ id: nextId, ...message }, legible));
      pending.set(nextId++, { resolve, reject, stack, isSleep: 'sleep' in message });
    });
  }

  function callTool(name, args, whole) {
    if (typeof name !== 'string') throw new TypeError("a tool's name must be a string");
    if (typeof (args ?? {}) !== 'object' || Array.isArray(args) || args instanceof Promise) {
      throw new TypeError(`the arguments of ${name} must be one object, such as {id: 7}`);
    }
    return request({ call: cut(name, 500), arguments: args ?? {}, whole });
  }

  function log(...values) {
    if (logRoom <= 0) return;
    const line = cut(values.map(asText).join(' '), logRoom);
    logRoom -= line.length + 1;
    send(stringify({ log: line }));
  }

  // The language itself looks these names up, as when `tools` is awaited or printed.
  const isToolName = (name) => typeof name === 'string' && !(name in Object.prototype) && name !== 'then' && name !== 'toJSON';

  Object.assign(globalThis, {
    tools: new Proxy({}, { get: (_, name) => (isToolName(name) ? (args) => callTool(name, args, false) : undefined) }),
    call: (name, args) => callTool(name, args, true),
    stored: (handle) => request({ stored: cut(String(handle), 500) }),
    sleep: (ms) => request({ sleep: Math.min(Math.max(Math.ceil(ms) || 0, 0), 2 ** 31) }),
    console: { log, info: log, warn: log, error: log, debug: log, table: log, dir: log },
    setTimeout: (callback, ms, ...values) => void globalThis.sleep(ms).then(() => callback(...values)),
    ToolError,
  });
  Object.defineProperty(globalThis, '__onRejection', {
    value: (promise, reason, isHandled) => (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason)),
  });

  function returning(value) {
    const text = stringify(value, legible);
    return text === undefined ? { returned: null } : { returned: cut(text, maxOutput), length: text.length };
  }
  const throwing = (thrown) => ({ threw: describe(thrown), is_tool_error: thrown instanceof ToolError });

  return {
    prepare(text, hasLongInteger) {
      const start = read(text, hasLongInteger);
      maxOutput = logRoom = start.max_output;
      globalThis.input = start.input;
      if (start.may_ask) globalThis.ask = (message, schema) => request({ ask: String(message), schema });
      return start.code;
    },

    start(script) {
      script().then((value) => (ending = { value }), (thrown) => (ending = { thrown }));
    },

    deliver(text, hasLongInteger) {
      const { id, value, error } = read(text, hasLongInteger);
      const { resolve, reject, stack } = pending.get(id);
      pending.delete(id);
      if (error) reject(Object.defineProperty(new ToolError(error), 'stack', { value: stack }));
      else resolve(value);
    },

    // A script that has returned still waits for the calls that it didn't await, so that their outcome is known.
    reportIfEnded() {
      if (ending && 'thrown' in ending) return send(stringify(throwing(ending.thrown)));
      for (const { isSleep } of pending.values()) if (!ending || !isSleep) return;
      if (!ending) {
        // With no memory left, the engine can't tell a promise that its function has ended. This then throws.
        new ArrayBuffer(MIN_FREE_MEMORY);
        return send(stringify({ threw: 'It awaits a promise that nothing will resolve.' }));
      }
      try {
        send(stringify({ ...returning(ending.value), unhandled: [...unhandled.values()].slice(0, MAX_UNHANDLED).map(describe) }));
      } catch (thrown) {
        send(stringify({ threw: `What it returned can't be written as JSON. ${describe(thrown)}` }));
      }
    },
  };
});
