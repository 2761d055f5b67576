// Children that are strings become text nodes, so no text is ever read as markup.
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
