// Signing in. The address stays as it is, so the view that was asked for follows.
import {signInWithPassword, signInWithToken} from "../lib/api.js";
import {sentence} from "../lib/format.js";
import {html, useState} from "../lib/preact.js";
import {submitting, useFocus} from "../parts/actions.js";
import {OtherMembers} from "../parts/outage.js";
import {Notice} from "../parts/widgets.js";

export function SignIn({note}) {
  const [error, setError] = useState();
  const first = useFocus();
  const byPassword = ({user, password}) => signInWithPassword(user.value, password.value).catch(setError);
  const byToken = ({token}) => signInWithToken(token.value.trim()).catch(setError);
  return html`
    <section id="sign-in" class="card">
      <h1>Sign in</h1>
      ${error ? html`
        <${Notice} tone="critical" title=${error.outage ? "Cannot sign in now." : "Not accepted."}>
          ${sentence(error.message)}${error.outage && html`<${OtherMembers} />`}
        <//>`
      : note && html`
        <${Notice} tone=${note.tone}>
          ${sentence(note.text)} ${note.retry && html`<button type="button" onClick=${note.retry}>Try again</button>`}
        <//>`}
      <form onSubmit=${submitting(byToken)}>
        <label>Token <input name="token" type="password" ref=${first} autocomplete="off" required /></label>
        <button class="primary">Sign in with a token</button>
      </form>
      <p class="or muted">or</p>
      <form onSubmit=${submitting(byPassword)}>
        <label>User <input name="user" autocomplete="username" autocapitalize="none" required /></label>
        <label>Password <input name="password" type="password" autocomplete="current-password" required /></label>
        <button>Sign in with a password</button>
      </form>
    </section>`;
}
