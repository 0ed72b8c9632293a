// Follows a feed of server-sent events. EventSource cannot send the token in a header.

import { settleToken, token } from "./token.js";

const RETRY_MS = 1500;
const SILENCE_MS = 8000;

// Calls `on(event, data)` with the server's events, and with "lost" and "locked".
export async function follow(url, signal, on) {
  while (!signal.aborted) {
    let last = null;
    try {
      for await (const [event, data] of eventsOf(url, signal)) on((last = event), data);
    } catch (error) {
      if (signal.aborted) return;
      console.warn(error);
      last = null;
    }
    if (last === "end" || last === "refused") return;
    if (last !== "interrupted" && last !== "locked") on("lost");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function* eventsOf(url, signal) {
  const silence = new AbortController();
  async function promptly(promise) {
    const timer = setTimeout(() => silence.abort(), SILENCE_MS);
    return promise.finally(() => clearTimeout(timer));
  }

  const headers = { Authorization: `Bearer ${token()}` };
  const either = AbortSignal.any([signal, silence.signal]);
  try {
    const response = await promptly(fetch(url, { headers, signal: either }));
    settleToken(response.ok);
    if (response.status === 401) return yield ["locked"];
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await promptly(reader.read())).done;) {
      const frames = (rest + chunk.value).split("\n\n");
      rest = frames.pop();
      for (const frame of frames) {
        const [, event, data] = frame.match(/^event: (\w+)\ndata: (.*)$/s);
        signal.throwIfAborted();
        yield [event, JSON.parse(data)];
      }
    }
  } finally {
    silence.abort();
  }
}
