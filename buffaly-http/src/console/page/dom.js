// Building the page. A string only ever becomes a text node, so nothing that a model or a tool writes is markup.

/** @typedef {Node | string | false | 0 | null | undefined} Child */

/**
 * An element that the page is known to have.
 * @param {string} id
 */
export const $ = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * An element, such as `h("p.note", { title }, "Some text")`. Children that are `false` or missing are left out.
 * @param {string} name
 * @param {object} properties
 * @param {...(Child | Child[])} children
 */
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Gives a container these children, unless it has their like. That keeps the focus and any selected text.
 * @param {HTMLElement} container
 * @param {...(Child | Child[])} children
 */
export function fill(container, ...children) {
  const fresh = [...h("div", {}, ...children).childNodes];
  const old = container.childNodes;
  if (fresh.length === old.length && fresh.every((node, index) => node.isEqualNode(old[index]))) return;
  const focused = container.contains(document.activeElement) && document.activeElement?.id;
  container.replaceChildren(...fresh);
  if (focused) document.getElementById(focused)?.focus();
}

/**
 * Handles presses of a button, or of the buttons within a container, whose own may come and go.
 *
 * The second click of a double click is ignored: by then another button, such as the next call's Approve, may be
 * under the pointer.
 *
 * @param {string} id
 * @param {(button: HTMLButtonElement) => unknown} handle
 */
export function onPress(id, handle) {
  $(id).onclick = ({ target, detail }) => {
    const button = target instanceof Element && target.closest("button");
    if (button && detail < 2) handle(button);
  };
}

/**
 * A name such as `needs_approval`, for people.
 * @param {string} name
 */
export const spaced = (name) => name.replaceAll(/[._]/g, " ");
