// The page is written in English, and chinese.js has each of its phrases.

import { chinese } from "./chinese.js";

/** @typedef {keyof typeof chinese} Phrase */

const KEY = "sfumato.language";
const isChinese = (localStorage.getItem(KEY) ?? navigator.language).startsWith("zh");
const locale = isChinese ? "zh-CN" : "en";

/** The other language, by its own name. */
export const other = isChinese ? { lang: "en", name: "English" } : { lang: "zh-CN", name: "中文" };

export function switchLanguage() {
  localStorage.setItem(KEY, other.lang);
  location.reload();
}

/**
 * A phrase in the reader's language, with {0}, {1} and so on filled in.
 * @param {Phrase} phrase
 * @param {...(string | number)} values
 */
export function t(phrase, ...values) {
  const text = isChinese ? chinese[phrase] : phrase;
  return text.replace(/\{(\d)\}/g, (_, index) => values[index]?.toLocaleString(locale) ?? "");
}

/**
 * @param {string} text
 * @returns {text is Phrase}
 */
const isPhrase = (text) => Object.hasOwn(chinese, text);

/**
 * For words that come from the server, which may be new to the page.
 * @param {string} text
 */
export const translated = (text) => (isPhrase(text) ? t(text) : text);

/** @param {string} text */
function translatedMarkup(text) {
  if (!isPhrase(text) && /[a-z]/.test(text)) console.error(`chinese.js lacks "${text}"`);
  return translated(text);
}

/**
 * Translates what index.html holds, and gives each icon its label as a tooltip.
 * @param {Element} element
 */
export function translatePage(element = document.body) {
  if (element.matches("[translate=no], noscript")) return;
  for (const name of ["aria-label", "placeholder", "alt"]) {
    const text = element.getAttribute(name);
    if (text) element.setAttribute(name, translatedMarkup(text));
  }
  if (element instanceof HTMLButtonElement && element.ariaLabel) element.title = element.ariaLabel;
  for (const child of element.childNodes) {
    if (child instanceof Element) translatePage(child);
    if (child instanceof Text && child.data.trim())
      child.data = translatedMarkup(child.data.trim());
  }
  document.documentElement.lang = locale;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const power = bytes < 2 ** 30 ? 20 : 30;
  return `${formatNumber(bytes / 2 ** power)} ${power === 20 ? "MiB" : "GiB"}`;
}

/** @param {number} value */
export const formatNumber = (value) =>
  value.toLocaleString(locale, { maximumSignificantDigits: 3 });

/** @param {number} seconds */
export function formatTimeLeft(seconds) {
  if (seconds < 90) return t("{0} s left", Math.ceil(seconds));
  if (seconds < 5400) return t("{0} min left", Math.round(seconds / 60));
  return t("{0} h left", Math.round(seconds / 360) / 10);
}

/** @param {number} milliseconds Since 1970. */
export const formatDate = (milliseconds) =>
  new Date(milliseconds).toLocaleString(locale, { dateStyle: "medium", timeStyle: "short" });
