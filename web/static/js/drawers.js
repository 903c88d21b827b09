/** On a narrow screen `button` opens `panel` over the page. Escape shuts it, as does going anywhere else. */
export function drawer(button, panel) {
  const isOpen = () => button.ariaExpanded === "true";
  const shut = () => (button.ariaExpanded = false);
  button.addEventListener("click", () => (button.ariaExpanded = !isOpen()));
  for (const type of ["click", "focusin"])
    addEventListener(type, (event) => event.composedPath().some((one) => one === button || one === panel) || shut());
  addEventListener("keydown", ({ key }) => {
    if (key !== "Escape" || !isOpen()) return;
    shut();
    button.focus();
  });
  return shut;
}
