// The page's two lines to the server: a live feed in, gestures out.

import { HOME, redraw, set, state, toast } from "./store.js";

const RETRY_MS = 1000;
const UNREACHABLE = "The playground is not answering. Is aval try still running?";

let socket;
let retry;

export function connect() {
  clearTimeout(retry);
  if (socket) {
    socket.onmessage = socket.onclose = null;
    socket.close();
  }
  let first = true;
  socket = new WebSocket(`ws://${location.host}/page/live?person=${state.person}`);
  socket.onmessage = ({ data }) => {
    receive(JSON.parse(data), first);
    first = false;
  };
  socket.onclose = async () => {
    retry = setTimeout(connect, RETRY_MS);
    const response = await fetch("/", { method: "HEAD" }).catch(() => null);
    if (socket.readyState !== WebSocket.OPEN) set({ connection: response?.status === 403 ? "expired" : "lost" });
  };
}

export function become(person) {
  set({ person, followAfter: null, entered: {}, drawer: false });
  connect();
}

/** Resolves to the server's answer, or to null once the reason has been shown. */
export async function perform(gesture) {
  try {
    const response = await fetch(`/page/do?person=${state.person}`, { method: "POST", body: JSON.stringify(gesture) });
    const answer = await response.json();
    if (response.ok) return answer;
    toast(answer.problem);
  } catch {
    toast(UNREACHABLE);
  }
  return null;
}

function receive(frame, first) {
  const changed = new Map(frame.changed.map((message) => [message.ts, message]));
  const arrived = first ? [] : frame.changed.filter(({ ts }) => !state.messages.has(ts));
  for (const ts of changed.keys()) delete state.entered[ts];
  state.messages = new Map(frame.order.map((ts) => [ts, changed.get(ts) ?? state.messages.get(ts)]));
  Object.assign(state, { world: frame, connection: "open" });
  if (first) settle(frame);
  arrived.forEach(notice);
  if (!state.messages.has(state.thread)) state.thread = null;
  redraw();
}

// The place that was open may belong to another person, or to an earlier playground.
function settle({ channels, dm, hasHome }) {
  if (state.channel.startsWith("D")) state.channel = dm;
  const places = [...channels.map(({ id }) => id), dm, hasHome && HOME];
  if (!places.includes(state.channel)) state.channel = channels[0].id;
  if (state.channel === HOME) perform({ do: "home" });
}

function notice(message) {
  if (message.user === state.person) return;
  const root = message.thread ?? message.ts;
  if (message.channel !== state.channel) {
    state.unread.add(message.channel);
  } else if (message.ephemeral) {
    state.thread ??= message.thread;
  } else if (message.user === state.world.bot.id && state.followAfter && root > state.followAfter) {
    Object.assign(state, { thread: root, followAfter: null });
  }
  if (message.thread && message.thread !== state.thread) state.unread.add(root);
}
