// Helpers for the page's elements. What comes from a store only ever becomes text.

export const part = (id) => document.getElementById(id);

export const copyOf = (template) => part(template).content.firstElementChild.cloneNode(true);

export const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export const darkMode = matchMedia("(prefers-color-scheme: dark)");

// Most statuses change few texts, and writing one costs a layout.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

let fading;
export function toast(text) {
  Object.assign(part("toast"), { textContent: text, hidden: false });
  clearTimeout(fading);
  fading = setTimeout(() => (part("toast").hidden = true), 4000);
}

// The keys go back to the player once a field has been used.
export function onEnter(field, action) {
  field.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") action(field.value);
    if (key === "Enter" || key === "Escape") field.blur();
  });
}

// Keeps one child for each item of `wanted`. `shown` has them by key, each with an `element`.
export function reconcile(holder, shown, wanted, make) {
  for (const [key, panel] of shown) {
    if (wanted.has(key)) continue;
    panel.element.remove();
    panel.destroy?.();
    shown.delete(key);
  }
  for (const key of wanted.keys()) {
    if (!shown.has(key)) holder.append(shown.set(key, make(key)).get(key).element);
  }
}
