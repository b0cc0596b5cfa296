// Users' text reaches the page only as text nodes.
export const byId = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, one, several = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : several}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function content({ row, cells }, numPictures, size) {
  const pictures = Array.from({ length: numPictures }, (_, index) =>
    element("img", { src: `picture/${row}/${index}/${size}`, alt: "The example" }));
  const fields = cells.map(([name, cell]) =>
    element("div", { className: cell.length > 30 ? "long" : "" }, element("dt", {}, name), element("dd", { dir: "auto" }, cell)));
  return [...pictures, ...(fields.length ? [element("dl", {}, ...fields)] : [])];
}

export function picturesLoaded(elements) {
  const pictures = elements.flatMap((each) => (each.matches("img") ? [each] : [...each.querySelectorAll("img")]));
  return Promise.allSettled(pictures.map((picture) => picture.decode()));
}
