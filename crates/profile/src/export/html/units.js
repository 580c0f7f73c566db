// Numbers as the text report writes them.

export const count = (number) => Math.round(number).toLocaleString("en-US");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function scaled(figure, factor, names) {
  let [value, index] = [figure, 0];
  while (value >= 999.5 && index + 1 < names.length) [value, index] = [value / factor, index + 1];
  const decimals = index === 0 || value >= 99.95 ? 0 : value < 9.995 ? 2 : 1;
  return `${value.toFixed(decimals)} ${names[index]}`;
}

export const time = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);

export function cost(figure, unit) {
  if (unit === "ns") return time(figure);
  return unit === "bytes" ? scaled(figure, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : `${count(figure)} ${unit}`;
}

export function overMedian(figure, median) {
  const ratio = figure / median;
  if (!(median > 0 && ratio >= 1.5)) return "";
  return `${ratio < 9.95 ? ratio.toFixed(1) : count(Number(ratio.toPrecision(2)))}× the median`;
}
