// Everything that the page shows. Change it with `set`, or change it and call `redraw`.

const KEPT = ["person", "channel", "thread", "drafts", "theme"];

export const HOME = "home";

export const state = {
  person: "UDEVELOPER",
  channel: "CGENERAL",
  thread: null,
  drafts: {},
  theme: null,
  ...JSON.parse(sessionStorage.getItem("aval") ?? "{}"),

  world: null, // the server's latest frame
  messages: new Map(), // by ts, oldest first
  connection: "open", // or "lost", or "expired"
  attachments: {}, // by composer
  entered: {}, // by message or view: what its controls were changed to
  errors: {}, // by view
  busy: new Set(), // controls that await their ack
  expanded: new Set(), // files
  unread: new Set(), // channels and threads
  followAfter: null, // the thread that the bot starts after this ts opens by itself
  question: null,
  toast: null,
  drawer: false,
};

let draw = () => {};
let toastTimer;

export function onChange(listener) {
  draw = listener;
}

export function redraw() {
  draw();
  try {
    sessionStorage.setItem("aval", JSON.stringify(Object.fromEntries(KEPT.map((key) => [key, state[key]]))));
  } catch {
    // A draft too large to store only fails to outlive a reload.
  }
}

export function set(changes) {
  Object.assign(state, changes);
  redraw();
}

export function toast(text) {
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => set({ toast: null }), 7000);
  set({ toast: text });
}

export function openChannel(channel) {
  state.unread.delete(channel);
  set({ channel, thread: null, drawer: false });
}

export function openThread(ts) {
  const root = state.messages.get(ts);
  if (!root) return toast("That message is not visible to you.");
  state.unread.delete(ts);
  set({ channel: root.channel, thread: ts, followAfter: null });
  document.querySelector(".thread textarea").focus();
}

export function followNextThread() {
  state.followAfter = state.world.order.at(-1) ?? "0";
}

export function nameOf(id) {
  return state.world.names[id] ?? id;
}
