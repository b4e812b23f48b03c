// Text and colors.

export const formatCount = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

/** Sorts M4 before M10, and ignores case. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

export const normalizeName = (text) => text.normalize().trim().replace(/\s+/g, " ");

/** Returns a measurement with no more decimals than its uncertainty supports. */
export function formatSize({ length, width, uncertainty }) {
  if (uncertainty == null) return `${length.toFixed(1)} × ${width.toFixed(1)} mm`;
  const decimals = (uncertainty < 0.95) + (uncertainty < 0.095);
  const margin = Math.ceil(uncertainty * 10 ** decimals - 1e-9) / 10 ** decimals;
  return `${length.toFixed(decimals)} × ${width.toFixed(decimals)} ± ${margin.toFixed(decimals)} mm`;
}

const classNumbers = new Map();

/** Returns the number and color of a class name, which are stable until the page is reloaded. */
export function getClassTag(name) {
  if (name === null) return { text: "?", color: "#ffffff" };
  if (!classNumbers.has(name)) classNumbers.set(name, classNumbers.size + 1);
  const number = classNumbers.get(name);
  return { text: String(number), color: `hsl(${(8 + number * 137.5) % 360} 90% 72%)` };
}
