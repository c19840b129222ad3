// DOM helpers. Strings from a file or the server are always inserted as text, never parsed as HTML.

export const $ = (id) => document.getElementById(id);

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Skips an unchanged text, which a screen reader would announce again in a live region.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Unlike `disabled`, this keeps the keyboard focus on the button. `addHandler` ignores its clicks.
export function setEnabled(button, isEnabled) {
  button.ariaDisabled = String(!isEnabled);
}

// Rebuilds the children of `parent` only if `items` differ from the last call's, so that they keep the focus.
const renderedItems = new WeakMap();
export function renderChildren(parent, items, createChild) {
  const key = JSON.stringify(items);
  if (renderedItems.get(parent) !== key) parent.replaceChildren(...items.map(createChild));
  renderedItems.set(parent, key);
}

export function showMessage(text) {
  $("error-notice").hidden = !text;
  $("error").textContent = text;
}

// Registers an event listener that shows any error of `handler`.
export function addHandler(target, type, handler) {
  target.addEventListener(type, async (event) => {
    if (target.ariaDisabled === "true") return;
    try {
      await handler(event);
    } catch (error) {
      showMessage(error.message);
    }
  });
}

// Resolves to the key of the chosen entry of `answers`, or to "" if the dialog is cancelled.
export function askQuestion(question, answers) {
  const dialog = $("dialog");
  const buttons = Object.entries({ "": "Cancel", ...answers }).map(([value, label]) => createElement("button", { value }, label));
  buttons.at(-1).className = "primary";
  $("question").textContent = question;
  $("answers").replaceChildren(...buttons);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
