// A single-page shop that uses the packed module, by a hook and by markup.

import { StrictMode, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Route, Routes } from "react-router";
import { start } from "splitmap";

const splitmap = start(document.body.dataset.splitmapUrl, { timeout: 30_000 });
const COLOURS = ["red", "blue"];

function useAlternative(name, alternatives, user) {
  const [alternative, setAlternative] = useState();
  useEffect(() => {
    splitmap.participate(name, alternatives).then(setAlternative);
  }, [name, alternatives, user]);
  return alternative;
}

function Offer({ renders }) {
  // The keys make React replace the children at every render.
  return (
    <div data-splitmap-experiment="headline">
      <h1 key={`plain ${renders}`} data-splitmap-alternative="plain">Plain</h1>
      <h1 key={`bold ${renders}`} data-splitmap-alternative="bold" hidden>Bold</h1>
    </div>
  );
}

function Cart({ user }) {
  const colour = useAlternative("button", COLOURS, user);
  return colour && <button id="buy" className={colour} data-splitmap-track="purchase" data-splitmap-value="20">Buy</button>;
}

function Shop() {
  const [renders, setRenders] = useState(0);
  const [user, setUser] = useState();
  function logIn(event) {
    event.preventDefault();
    const name = new FormData(event.target).get("name");
    splitmap.identify(name);
    setUser(name);
  }
  return (
    <BrowserRouter>
      <Link to="/">Offer</Link> <Link to="/cart">Cart</Link>
      <button onClick={() => setRenders(renders + 1)}>Render</button>
      <form onSubmit={logIn}><input name="name" /></form>
      <Routes>
        <Route path="/" element={<Offer renders={renders} />} />
        <Route path="/cart" element={<Cart user={user} />} />
      </Routes>
    </BrowserRouter>
  );
}

createRoot(document.getElementById("root")).render(<StrictMode><Shop /></StrictMode>);
