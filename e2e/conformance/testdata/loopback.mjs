// The suite's servers listen on every interface; this keeps them on loopback.
// They read their port right after listen(), which with a host binds too late.
import { Server } from "node:net";

const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
