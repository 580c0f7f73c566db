// Numbers as the text report writes them.

/** @param {number} number */
export const count = (number) => Math.round(number).toLocaleString("en-US");

/** @param {string} noun */
export const plural = (noun) => (noun.endsWith("ch") ? `${noun}es` : `${noun}s`);

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${number === 1 ? noun : plural(noun)}`;

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {(amount: number, factor: number, names: string[]) => string} */
const scaled = (amount, factor, names) => {
  let value = amount;
  let index = 0;
  while (value >= 999.5 && index + 1 < names.length) {
    value /= factor;
    index += 1;
  }
  const decimals = index === 0 || value >= 99.95 ? 0 : value < 9.995 ? 2 : 1;
  return `${value.toFixed(decimals)} ${names[index]}`;
};

/** @param {number} nanoseconds */
export const time = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);

/** @type {(amount: number, unit: string) => string} */
export const cost = (amount, unit) => {
  if (unit === "ns") return time(amount);
  return unit === "bytes" ? scaled(amount, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : `${count(amount)} ${unit}`;
};

/** @type {(part: number, whole: number) => string} */
export const percent = (part, whole) => {
  const share = whole > 0 ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.001) return "under 0.001%";
  return `${share >= 10 ? Math.floor(share) : Number(share.toPrecision(2))}%`;
};

/**
 * Nothing for a cost that does not stand out.
 * @type {(amount: number, median: number) => string}
 */
export const overMedian = (amount, median) => {
  const ratio = amount / median;
  if (!(median > 0 && ratio >= 1.5)) return "";
  return `${ratio < 9.95 ? ratio.toFixed(1) : count(Number(ratio.toPrecision(2)))}× the median`;
};

/** @param {number} unixNanoseconds */
export const dateOf = (unixNanoseconds) => `${new Date(unixNanoseconds / 1e6).toISOString().replace(/[TZ]/g, " ")}UTC`;

/** @type {<T>(items: T[], amount: (item: T) => number) => number} */
export const sumOf = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);

/** @type {<T>(items: T[], amount: (item: T) => number) => number} */
export const mostOf = (items, amount) => items.reduce((most, item) => Math.max(most, amount(item)), 0);
