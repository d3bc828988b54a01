// Describes elements as data and patches the page in place, so that an update leaves focus, selections,
// scroll positions and open menus alone. Text only ever becomes text nodes.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

/** h("button.primary", { onclick }, "Go"). The `key` and `mounted` properties are for the patcher. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key = "", mounted, class: extra, ...attributes } = properties ?? {};
  attributes.class = [...classes, extra].flat().filter(Boolean).join(" ") || undefined;
  return { tag, kind: `${selector}|${key}`, mounted, attributes, children };
}

export function patch(parent, children) {
  const nodes = children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (typeof child === "object" ? child : { kind: "text", text: String(child) }));
  const spare = Map.groupBy(parent.childNodes, (element) => drawn.get(element)?.kind);
  const elements = nodes.map((node) => spare.get(node.kind)?.shift() ?? create(node));
  for (const unused of [...spare.values()].flat()) unused.remove();

  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    const element = elements[index];
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
    update(element, node);
  });
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return tag === "svg" || tag === "path" ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(element, node) {
  const before = drawn.get(element);
  if (before === node) return;
  drawn.set(element, node);
  if (!node.tag) {
    if (element.data !== node.text) element.data = node.text;
    return;
  }
  patch(element, node.children);
  for (const name of Object.keys({ ...before?.attributes, ...node.attributes })) {
    assign(element, name, node.attributes[name], before?.attributes[name]);
  }
  if (!before && node.mounted) queueMicrotask(() => node.mounted(element));
}

function assign(element, name, value, before) {
  if (name.startsWith("on") || name === "value") {
    if (element[name] !== value) element[name] = value;
  } else if (value === before) {
    return;
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value);
  }
}
