// The page's address as a route, with placeholders for whatever may be private.

const scrub = (part, index, parts) => {
  const text = safe(decodeURIComponent)(part) ?? part;
  if (/@|^:email$/.test(text)) return ":email";
  if (/^(\d+|[\da-f-]{36}|:id)$/i.test(text)) return ":id";
  if (
    /[^\p{L}\p{M}\d_.-]|[a-zA-Z\d]{24}|(?=.{16}).*[A-Z].*[A-Z]/u.test(text) ||
    (/^[^:]*(token|reset|invit|verif|confirm|secret)/i.test(parts[index - 1]) && /[A-Z\d_.-]|[a-z]{11}/.test(text))
  ) return ":token";
  return /\d{4}|\d[a-z]+\d|(?=[a-z]*\d)[a-z\d]{8}/i.test(text) ? ":id" : text;
};

// A fragment is part of the address only when a router uses it, as in "#/cart".
const address = () => location.pathname + location.hash.replace(/^(#)!?(\/[^?&#]*).*|.*/, "$1$2");
const toRoute = (path) =>
  path.split("#").map((part) => part.split("/").map(scrub).join("/")).join("#").slice(0, 200);
