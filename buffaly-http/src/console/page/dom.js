// Building the page. A string only ever becomes a text node, so nothing that a model or a tool writes is markup.

export const $ = (id) => document.getElementById(id);

/** An element, such as `h("p.note", { title }, "Some text")`. Children that are `false` or missing are left out. */
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Gives a container these children, unless it has their like. That keeps the focus and any selected text. */
export function fill(container, ...children) {
  const fresh = [...h("div", {}, ...children).childNodes];
  const old = container.childNodes;
  if (fresh.length === old.length && fresh.every((node, index) => node.isEqualNode(old[index]))) return;
  const focused = container.contains(document.activeElement) && document.activeElement.id;
  container.replaceChildren(...fresh);
  if (focused) $(focused)?.focus();
}

/** The page's address for a session, and perhaps one of its entries. */
export const link = (session, entry) => `#${new URLSearchParams(entry ? { session, entry } : { session })}`;

export const time = (at) => new Date(at).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

export const words = (name) => name.replaceAll(/[._]/g, " ");
