// What counts as the page's response to a click, and as its error.

// Gives the function to call if what begins now goes wrong. It blames a recent click, once.
const blame = (ms, start = now() - click?.time < ms && click) => {
  respond();
  return safe(() => {
    if (start && !start.failed) {
      start.failed = true;
      signal("error_click", start, 1, now() - start.time);
    }
  });
};

const invalid = ({ target }) => {
  respond();
  for (const name in target.validity) {
    // A form that checks itself at every key has refused nothing yet.
    if (target.validity[name] && !typing) {
      return darwin.validationError(nameOf(target), name.replace(/[A-Z]/g, "_$&").toLowerCase());
    }
  }
};

const observer = new MutationObserver(respond);
const observe = (root) => {
  observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
  on("invalid", invalid, root);
  on("scroll toggle reset play pause", respond, root);
  for (const node of root.querySelectorAll("*")) if (node.shadowRoot) observe(node.shadowRoot);
};
observe(document);
watch("attachShadow", observe, Element.prototype);
watch("open alert confirm print", respond);
watch("click focus", respond, HTMLElement.prototype);
watch("showPicker", respond, HTMLInputElement.prototype);
watch("writeText", respond, navigator.clipboard);
on("beforeunload", respond);
on("blur", (event) => event.target == window && respond());
on("input", () => respond((typing = true)));
on("error unhandledrejection", (event) => event.target == window && blame(1000)());

// The host gets a promise that fails as its own would, so its unhandled errors stay visible.
watch("fetch", (result) => {
  const failed = blame(300);
  return result.then(
    (response) => {
      if (response?.status >= 500) failed();
      return response;
    },
    (error) => {
      if (error?.name != "AbortError") failed();
      throw error;
    });
});
watch("send", (result, target) => {
  const failed = blame(300);
  on("error timeout", failed, target);
  on("load", () => target.status >= 500 && failed(), target);
}, XMLHttpRequest.prototype);
