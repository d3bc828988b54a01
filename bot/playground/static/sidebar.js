// Where to go, and who to be.

import { h } from "./dom.js";
import { icon, iconButton } from "./icons.js";
import { menu } from "./menu.js";
import { avatar } from "./messages.js";
import { become, perform } from "./server.js";
import { HOME, openChannel, set, state } from "./store.js";

export function sidebar() {
  const { bot, channels, dm, hasHome, online } = state.world;
  return h(
    "nav.sidebar",
    { "aria-label": "Workspace" },
    h(
      "div.brand",
      {},
      avatar(bot.id),
      h("div", {}, h("strong", {}, bot.name), h("small", {}, "Playground")),
      iconButton("theme", "Switch between light and dark", { onclick: switchTheme }),
    ),
    h(
      "div.places",
      {},
      hasHome && place(HOME, icon("home"), "Home"),
      h("h2", {}, "Channels"),
      channels.map(({ id, name }) => place(id, icon("hash"), name)),
      h("h2", {}, "Direct messages"),
      place(dm, h("span.presence", { class: online && "online", title: online ? "Online" : "Offline" }), bot.name),
    ),
    switcher(),
  );
}

function place(id, symbol, name) {
  const onclick = () => {
    openChannel(id);
    if (id === HOME) perform({ do: "home" });
    else document.querySelector("main textarea").focus();
  };
  const unread = state.unread.has(id) && h("span.new", {}, "New");
  return h("button.place", { key: id, "aria-current": id === state.channel && "page", onclick }, symbol, name, unread);
}

function switcher() {
  const { people } = state.world;
  const me = people.find(({ id }) => id === state.person);
  const card = ({ id, name, may }) => [avatar(id), h("span.who", {}, h("strong", {}, name), h("small", {}, may))];
  const items = people.map((person) =>
    h(
      "button.person",
      { role: "menuitemradio", "aria-checked": person === me, onclick: () => become(person.id) },
      card(person),
      person === me && icon("check"),
    ),
  );
  const button = h(
    "button.person.current",
    { "aria-label": `Switch person: you are ${me.name}` },
    card(me),
    icon("swap"),
  );
  return h("div.switcher", {}, h("h2", {}, "You are"), menu(button, "People", items));
}

function switchTheme() {
  const current = state.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  set({ theme: current === "dark" ? "light" : "dark" });
}
