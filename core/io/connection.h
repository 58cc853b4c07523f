#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/cipher.h"
#include "core/base/output_queue.h"
#include "core/base/result.h"
#include "core/base/url.h"
#include "core/io/loop.h"

namespace holdfast {
// A TCP or Unix stream, with TLS if it has a Cipher. Handlers are only ever called from the loop,
// never from inside a method. Destroying it closes it at once and silently, in a handler too.
class Connection {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    // Connected, and any handshake is over.
    virtual void OnOpen() {}
    virtual void OnData(std::string_view bytes) = 0;
    // The other side will send no more, but may still be reading. True keeps the connection open.
    virtual bool OnHalfClose() { return false; }
    // A turn's flush has brought unsent() back to zero. Not called when SendNow did that.
    virtual void OnDrained() {}
    // Whether its input and output may be left for a later turn when this one is getting long.
    // Its handshake then runs on another thread, so the cipher may be used only from OnOpen on.
    [[nodiscard]] virtual bool CanWait() const { return false; }
    // The last call. Code::kCancelled is an orderly end, and Code::kNotFound a refused dial.
    virtual void OnClosed(const Error& why) = 0;
  };

  virtual ~Connection() = default;

  // Begins reading. `cipher` is null for plain text.
  virtual void Start(Handler& handler, std::unique_ptr<Cipher> cipher) = 0;
  // All that one turn writes leaves together. The caller bounds unsent().
  virtual void Write(const OutputBytes& bytes) = 0;
  // Does not wait for the end of the turn, so that the other side can work during the rest of it.
  virtual void SendNow() = 0;
  [[nodiscard]] virtual std::size_t unsent() const = 0;
  virtual void PauseReading(bool paused) = 0;
  // Sends what is unsent, then closes and calls OnClosed.
  virtual void CloseWhenDrained() = 0;

  [[nodiscard]] virtual Cipher* cipher() = 0;
  [[nodiscard]] virtual const std::string& remote_address() const = 0;

  // In place of Start, for one that was accepted: gives up its socket, to be made a connection of
  // another loop on that loop's thread. The result is then null if the system refused.
  using Detached = std::function<std::unique_ptr<Connection>(Loop&)>;
  virtual Detached Detach() = 0;
};

// Resolves and connects once the connection is started. The caller times the attempt.
std::unique_ptr<Connection> Dial(Loop& loop, const Url& url);

// Accepts connections until it is destroyed.
class Listener {
 public:
  virtual ~Listener() = default;
  // With the port that was chosen, if port 0 was asked for.
  [[nodiscard]] virtual const Url& url() const = 0;
  // Whether it is bound to loopback addresses alone, whatever name it was given.
  [[nodiscard]] virtual bool loopback() const = 0;
  // For just before it is destroyed. Accepts, before it returns, the connections that the kernel
  // holds and closing would reset. With `reuse_port`, later callers are left to the successor.
  virtual void AcceptWaiting() = 0;
};

struct ListenOptions {
  bool reuse_port = false;  // Lets a successor bind the same port while this one drains.
  // For a Unix socket, and in force before anybody can connect. Without a mode, the umask decides.
  std::optional<std::uint32_t> mode{};
  std::string owner{};  // "USER", "USER:GROUP" or ":GROUP", as names or numbers.
};

// The error names the address and the cause, such as a port in use.
Result<std::unique_ptr<Listener>> Listen(Loop& loop, const Url& url, const ListenOptions& options,
                                         std::function<void(std::unique_ptr<Connection>)> accept);

// Lifts this process's limit on open files as far as it may go, and returns it.
std::size_t RaiseDescriptorLimit();
}  // namespace holdfast
