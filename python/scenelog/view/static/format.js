// Times, which are in milliseconds, and counts as text.

export const HOUR = 3_600_000;
const pad = (number, digits = 2) => String(number).padStart(digits, "0");

// Such as 1:40.250, with so many decimals.
export function duration(milliseconds, decimals = 3, withHours = milliseconds >= HOUR) {
  const unit = 10 ** decimals;
  const total = Math.round((Math.max(0, milliseconds) / 1000) * unit);
  const seconds = Math.floor(total / unit);
  const minutes = Math.floor(seconds / 60);
  const rest = pad(seconds % 60) + (decimals ? `.${pad(total % unit, decimals)}` : "");
  if (!withHours) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${pad(minutes % 60)}:${rest}`;
}

// Such as 55 s or 3.2 h.
export function roughly(milliseconds) {
  const units = [
    [24 * HOUR, "days"],
    [HOUR, "h"],
    [60_000, "min"],
  ];
  const [size, name] = units.find(([size]) => milliseconds >= 2 * size) ?? [1000, "s"];
  const count = milliseconds / size;
  return `${Number(count.toFixed(count < 100 ? 1 : 0))} ${name}`;
}

// What `duration` writes, or plain seconds. NaN for anything else.
export function parseDuration(text) {
  const parts = text
    .trim()
    .replace(",", ".")
    .match(/^(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*|\.\d+)\s*s?$/);
  if (!parts) return NaN;
  const [hours, minutes, seconds] = parts.slice(1).map((part) => Number(part ?? 0));
  return Math.round(((hours * 60 + minutes) * 60 + seconds) * 1e6) / 1000;
}

// Local time, or plain seconds for a clock that does not count from 1970.
export function stamp(time) {
  if (time === null) return "";
  // The store's dates are from 2001 to 2100.
  if (time < 1e12 || time >= 4.1e12) return `t = ${(time / 1000).toFixed(3)} s`;
  const at = new Date(Math.round(time));
  const day = `${at.getFullYear()}-${pad(at.getMonth() + 1)}-${pad(at.getDate())}`;
  const clock = [at.getHours(), at.getMinutes(), at.getSeconds()].map((part) => pad(part));
  return `${day} ${clock.join(":")}.${pad(at.getMilliseconds(), 3)}`;
}

export const count = (number) => number.toLocaleString("en");
