import { useEffect, useId, useRef, useState } from "react";
import { createPortal } from "react-dom";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Navigate, NavLink, Outlet, Route, Routes, useParams } from "react-router";
import styles from "./app.module.css";

const INVOICES = [
  [48213, "Design retainer"],
  [48214, "Hosting"],
  [48215, "Workshop"],
];

function Button(props) {
  return <button id={useId()} className={styles.button} {...props} />;
}

function Layout() {
  const [trial, setTrial] = useState(localStorage.banners);
  return (
    <div className={styles.shell}>
      {trial && (
        <div className={styles.banner}>
          Your trial ends soon. <Button onClick={() => setTrial(null)}>Dismiss</Button>
        </div>
      )}
      <nav>
        <NavLink to="/invoices">Invoices</NavLink>
        <NavLink to="/customers">Customers</NavLink>
      </nav>
      <div>
        <main>
          <Outlet />
        </main>
      </div>
    </div>
  );
}

function Heading({ title, children }) {
  return (
    <div className={styles.heading}>
      <h1>{title}</h1>
      {children}
    </div>
  );
}

function Invoices() {
  const [adding, setAdding] = useState(false);
  return (
    <>
      {localStorage.banners && (
        <div role="status" className={styles.banner}>
          One invoice is overdue. <Button>Remind</Button>
        </div>
      )}
      <Heading title="Invoices">
        <Button>Export</Button>
        <Button aria-label="Print all">⎙</Button>
        <Button onClick={() => setAdding(true)}>New invoice</Button>
      </Heading>
      <ul className={styles.list}>
        {INVOICES.map(([number, title]) => (
          <li key={number}>
            <Link to={`/invoices/${number}`}>{title}</Link>
            <Button>Archive</Button>
          </li>
        ))}
      </ul>
      {adding && <NewInvoice onClose={() => setAdding(false)} />}
    </>
  );
}

function NewInvoice({ onClose }) {
  const dialog = useRef();
  const field = useId();
  useEffect(() => dialog.current.showModal(), []);
  return createPortal(
    <dialog ref={dialog} className={styles.modal} onClose={onClose}>
      <label htmlFor={field}>Amount</label>
      <input id={field} />
      <Button>Save draft</Button>
      <Button onClick={onClose}>Cancel</Button>
    </dialog>,
    document.body,
  );
}

function Invoice() {
  return <Heading title={`Invoice ${useParams().number}`} />;
}

function Customers() {
  return (
    <Heading title="Customers">
      <Button>Invite</Button>
    </Heading>
  );
}

createRoot(document.getElementById("root")).render(
  <BrowserRouter>
    <Routes>
      <Route element={<Layout />}>
        <Route index element={<Navigate to="/invoices" replace />} />
        <Route path="invoices" element={<Invoices />} />
        <Route path="invoices/:number" element={<Invoice />} />
        <Route path="customers" element={<Customers />} />
      </Route>
    </Routes>
  </BrowserRouter>,
);
