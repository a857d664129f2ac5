// Say that a file is too large before it is sent, rather than after.
const form = document.querySelector("form[data-max-bytes]");
form.addEventListener("change", ({ target }) => {
  const tooLarge = target.files[0]?.size > Number(form.dataset.maxBytes);
  target.setCustomValidity(tooLarge ? "This file is too large. Compress it, or use darwin events import." : "");
  target.reportValidity();
});
