class Markup extends String {}

function escape(value) {
  if (Array.isArray(value)) return value.map(escape).join("");
  if (value instanceof Markup) return value;
  return String(value ?? "").replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

// A template tag that keeps what people typed as text.
export function html(strings, ...values) {
  return new Markup(String.raw({ raw: strings }, ...values.map(escape)));
}

// The element with this id. The tests check that each view has the ones it asks for.
export function element(id) {
  return document.getElementById(id);
}
