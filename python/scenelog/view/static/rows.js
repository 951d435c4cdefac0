// A searchable list of any length. Only the rows in view are elements.

import { copyOf, onEnter, write } from "./dom.js";
import { count } from "./format.js";
import { partition } from "./scale.js";

// A number matches only as a whole, so that 1 finds neither 10 nor 0.1.
function pattern(text) {
  const [before, after] = [
    /^\d/.test(text) ? "(?<![\\d.])" : "",
    /\d$/.test(text) ? "(?!\\d)" : "",
  ];
  return new RegExp(before + text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after);
}

export class Rows {
  // The items that match the search, and those of them that are in view.
  matches = [];
  inView = [];
  #all = [];
  // Where each match starts, and where the last ends.
  #tops = [0];
  #options;
  #search;
  #count;
  #box;
  #spacer = document.createElement("div");

  // Each item has a `text` to search, in lower case. `fill` shows one in a copy of the `template`.
  constructor(section, options /* template, heightOf, fill, choose, onRender */) {
    this.#options = options;
    [this.#search, this.#count, this.#box] = section.querySelectorAll("input, output, .rows");
    this.#box.append(this.#spacer);
    this.#search.oninput = () => {
      this.#box.scrollTop = 0;
      this.set(this.#all);
    };
    onEnter(this.#search, () => this.matches[0] && options.choose(this.matches[0]));
    this.#box.onscroll = () => this.render();
    new ResizeObserver(() => this.render()).observe(this.#box);
  }

  set(items) {
    const words = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    this.#all = items;
    // A phrase such as "episode 3" goes before its words, which may stand anywhere.
    const [phrase, ...each] = [words.join(" "), ...words].map(pattern);
    this.matches = items.filter(({ text }) => phrase.test(text));
    if (!this.matches.length) {
      this.matches = items.filter(({ text }) => each.every((word) => word.test(text)));
    }
    this.#tops = [0];
    for (const item of this.matches)
      this.#tops.push(this.#tops.at(-1) + this.#options.heightOf(item));
    this.#spacer.style.height = `${this.#tops.at(-1)}px`;
    const some = words.length ? `${count(this.matches.length)} of ` : "";
    write(this.#count, some + (items.length || some ? count(items.length) : "none"));
    this.render();
  }

  // Scrolls to a match, unless the reader is at work in the list. Returns whether the list is open.
  reveal(index) {
    const [box, [top, bottom]] = [this.#box, this.#tops.slice(index, index + 2)];
    const isInView = box.scrollTop <= top && bottom <= box.scrollTop + box.clientHeight;
    if (!isInView && !box.matches(":hover")) box.scrollTop = top - box.clientHeight / 3;
    return box.clientHeight > 0;
  }

  render() {
    const { template, fill, choose, onRender } = this.#options;
    const [spacer, tops, { scrollTop, clientHeight }] = [this.#spacer, this.#tops, this.#box];
    const first = Math.max(0, partition(tops, (top) => top <= scrollTop) - 1);
    const end = clientHeight && partition(tops, (top) => top < scrollTop + clientHeight);
    this.inView = this.matches.slice(first, end);
    while (spacer.children.length > this.inView.length) spacer.lastChild.remove();
    this.inView.forEach((item, index) => {
      const row = spacer.children[index] ?? spacer.appendChild(copyOf(template));
      const [top, bottom] = tops.slice(first + index, first + index + 2);
      Object.assign(row.style, { top: `${top}px`, height: `${bottom - top}px` });
      row.onclick = () => choose(item);
      fill(row, item);
    });
    onRender?.();
  }
}
