// What postconditions and forbidden states need to know about a frame.
({ selectors, wantsHtml }) => {
  const TEXT_LIMIT = 200_000;
  const HTML_LIMIT = 1_000_000;
  const CAPTCHAS = /recaptcha|hcaptcha|turnstile|challenges\.cloudflare|arkoselabs|funcaptcha/i;
  const PAYMENTS = /js\.stripe\.com|checkout\.stripe|braintreegateway|adyen\.com|paypal\.com\/(sdk|smart)/i;
  const CARD = /\bcc-(number|csc|exp)|card[\s_-]?(number|no\b)|\b(cvv|cvc|iban)\b/i;
  const HUMAN = /(verify|confirm|prove)( that)? you('re| are)( a)? human|i('m| am) not a robot/i;

  // Cut between words, so that no part of a secret is left unrecognisable.
  const clip = (text, limit) =>
    text.length > limit ? text.slice(0, Math.max(0, text.lastIndexOf(" ", limit))) : text;
  const roots = [document];
  for (const root of roots) {
    for (const element of root.querySelectorAll("*")) if (element.shadowRoot) roots.push(element.shadowRoot);
  }
  const all = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);
  const isShown = (element) =>
    element.checkVisibility({ visibilityProperty: true }) && element.getBoundingClientRect().height > 1;
  const shown = (selector) => all(selector).filter(isShown);
  const wordsOf = (field) =>
    [field.autocomplete, field.name, field.id, field.placeholder, field.ariaLabel, field.labels?.[0]?.innerText].join(" ");

  function exists(selector) {
    try {
      return all(selector).length > 0;
    } catch {
      return false; // a piece of HTML, not a selector
    }
  }

  // Scripts and hidden fields hold tokens, and words that are not on the page.
  function markup() {
    const copy = document.implementation.createHTMLDocument().importNode(document.documentElement, true);
    for (const each of copy.querySelectorAll("script,style,template,noscript")) each.remove();
    for (const each of copy.querySelectorAll("input[type=hidden],input[type=password]")) each.removeAttribute("value");
    for (const each of copy.querySelectorAll("meta[name*=token i],meta[name*=csrf i]")) each.removeAttribute("content");
    return copy.outerHTML;
  }

  const bodies = [document.body, ...roots.slice(1).flatMap((root) => [...root.children].filter(isShown))];
  const text = bodies.map((body) => body?.innerText ?? "").join("\n");
  const fields = shown("input");
  const frames = shown("iframe").map((frame) => frame.src).filter((src) => !src.includes("size=invisible"));
  return JSON.stringify({
    title: document.title,
    status: performance.getEntriesByType("navigation")[0]?.responseStatus || null,
    text: clip(text, TEXT_LIMIT),
    html: wantsHtml && document.documentElement ? clip(markup(), HTML_LIMIT) : "",
    selectors: selectors.filter(exists),
    captcha:
      frames.some((src) => CAPTCHAS.test(src)) ||
      fields.some((field) => /captcha/i.test(wordsOf(field))) ||
      shown("div.g-recaptcha:not([data-size=invisible]),div.h-captcha,div.cf-turnstile").length > 0 ||
      (text.length < 2000 && HUMAN.test(text)),
    payment: frames.some((src) => PAYMENTS.test(src)) || fields.some((field) => CARD.test(wordsOf(field))),
    password: fields.some((field) => field.type === "password" && field.autocomplete !== "new-password"),
    username: fields.some((field) => field.type === "email" || /user|e-?mail|login/i.test(wordsOf(field))),
    prompts: shown("h1,h2,form button,input[type=submit]").slice(0, 20).map((each) => each.innerText || each.value).join("\n"),
  });
}
