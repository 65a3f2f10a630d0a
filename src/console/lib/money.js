// Amounts are decimal strings, and BigInt in between. None ever passes through a float.

const DECIMALS = 6;
const TOKEN = 10n ** BigInt(DECIMALS);

/** @param {string | null | undefined} amount */
export function units(amount) {
  const [whole = "0", fraction = ""] = (amount ?? "0").split(".");
  return BigInt(whole + fraction.padEnd(DECIMALS, "0"));
}

/** @param {bigint} value */
export function decimal(value) {
  const size = value < 0n ? -value : value;
  const fraction = String(size % TOKEN)
    .padStart(DECIMALS, "0")
    .replace(/0+$/, "");
  return `${value < 0n ? "-" : ""}${size / TOKEN}${fraction && "."}${fraction}`;
}

/** @param {(string | null | undefined)[]} amounts */
export const sum = (amounts) => decimal(amounts.reduce((total, amount) => total + units(amount), 0n));

/** @param {string | null | undefined} amount */
export const isZero = (amount) => units(amount) === 0n;

/** What is left of `amount`, and never less than nothing. @type {(amount: string, taken: string) => string} */
export const left = (amount, taken) => decimal(units(amount) > units(taken) ? units(amount) - units(taken) : 0n);

/** Thousands grouped, and at least two decimals. It never rounds. @param {string} amount */
export function grouped(amount) {
  const [whole = "0", fraction = ""] = amount.split(".");
  return `${whole.replace(/\B(?=(\d{3})+$)/g, ",").replace("-", "−")}.${fraction.padEnd(2, "0")}`;
}

/** For an axis, whose marks are round: 2500 is "2.5k". @param {bigint} value */
export function brief(value) {
  const power = [3, 2, 1].find((thousands) => value >= TOKEN * 1000n ** BigInt(thousands)) ?? 0;
  return decimal(value / 1000n ** BigInt(power)) + ["", "k", "M", "B"][power];
}

/** Reads "$1,250" and "1,250.00 USDC" as the console writes them. Anything else is left for the daemon to refuse. @param {string} typed */
export function ungrouped(typed) {
  const number = typed.replace(/^[$€]\s*|\s*(USDC|USDbC|EURC)$/gi, "");
  return /^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(number) ? number.replaceAll(",", "") : number;
}
