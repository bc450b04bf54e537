#include "verify/host_parts.hpp"

#include <elf.h>

#include "base/hash.hpp"
#include "objects/elf.hpp"
#include "verify/host_atoms.hpp"

namespace km {
namespace {

constexpr std::string_view kInitialiser = "_GLOBAL__sub_I_";

// Whether the name may hold a count of what came before it. Erring towards yes loses nothing: a
// local name has no meaning beyond what it labels.
bool is_numbered(const ElfFile::Symbol& symbol) {
  return symbol.binding == STB_LOCAL &&
         has_any(symbol.name, {".", "Ul", "Ut", "__tcf_", "__T", "__C", kInitialiser});
}

std::string label_of(const ElfFile::Symbol& symbol) {
  // The rest is the name of the unit's first function, or of its file.
  if (symbol.name.starts_with(kInitialiser)) return std::string(kInitialiser);
  const std::string name = without_module_id(symbol.name);
  return is_numbered(symbol) ? without_digits(name) : name;
}

// nvcc's stub, which names each kernel and device variable to the CUDA runtime.
bool registers_device_code(const HostAtom& atom) {
  return atom.code && !atom.symbols.empty() && !has(atom.symbols[0].name, ".cold") &&
         has_any(atom.symbols[0].name,
                 {"__sti____cudaRegisterAll", "__nv_cudaEntityRegisterCallback"});
}

class Speller {
 public:
  explicit Speller(const ElfFile& object)
      : atoms_(host_atoms(object)), nodes_(atoms_.size()), arm_(object.machine() == EM_AARCH64) {
    for (size_t i = 0; i < atoms_.size(); ++i) name(i);
    for (size_t i = 0; i < atoms_.size(); ++i) digest(i);
  }

  HostCode read() {
    for (size_t i = 0; i < atoms_.size(); ++i) {
      if (registers_device_code(atoms_[i])) add_registrations(i);
    }
    for (size_t i = 0; i < atoms_.size(); ++i) {
      const HostAtom& atom = atoms_[i];
      const Node& node = nodes_[i];
      if (atom.code && !has(node.symbol, ".cold")) ++code_.functions;
      if (registers_device_code(atom) || has(node.symbol, ".cold")) continue;
      if (!atom.symbols.empty()) {
        const char* noun = node.label == kInitialiser ? "static initialiser"
                           : atom.code                ? "function"
                                                      : "variable";
        code_.parts.insert({node.label, {noun, node.symbol, spell(i), node.optional}});
      } else if (!node.used && !node.registered) {
        code_.parts.insert({node.label, {"section", node.label, spell(i)}});
      }
    }
    return std::move(code_);
  }

 private:
  struct Node {
    std::string label;
    std::string symbol;  // for people
    bool named = false;  // its label says which one it is
    std::string digest;  // of all but the unnamed atoms that it refers to
    bool used = false;
    bool registered = false;
    bool optional = false;
  };

  // Aliases come in any order, so the least of them names the atom.
  void name(size_t index) {
    Node& node = nodes_[index];
    for (const ElfFile::Symbol& symbol : atoms_[index].symbols) {
      const bool named = !is_numbered(symbol);
      const std::string label = label_of(symbol);
      if (node.label.empty() || named > node.named || (named == node.named && label < node.label)) {
        node = {label, label == kInitialiser ? label : without_module_id(symbol.name), named};
      }
    }
    if (node.label.empty()) node.label = atoms_[index].section;
  }

  // A constructor has two symbols. GCC may define the second as an alias, or leave it out if
  // unused.
  bool is_twin(std::string_view symbol, size_t index) const {
    const std::string name = without_module_id(symbol);
    const std::string& label = nodes_[index].label;
    return name != label && name.size() == label.size() && demangle(name) == demangle(label);
  }

  bool is_spelled_out(const HostReference& reference) const {
    return reference.symbol.empty() && reference.atom && !nodes_[*reference.atom].named;
  }

  std::string target_of(const HostReference& reference) const {
    if (reference.literal) return "literal " + without_module_id(*reference.literal);
    if (is_spelled_out(reference)) return "unnamed";
    if (reference.atom && (reference.symbol.empty() || is_twin(reference.symbol, *reference.atom)))
      return nodes_[*reference.atom].label;
    return without_module_id(reference.symbol);
  }

  void digest(size_t index) {
    const HostAtom& atom = atoms_[index];
    // Text, such as a type's name, may hold the module id and so have another length.
    const bool text = !atom.code && atom.references.empty() && !atom.section.empty();
    Strings fields;
    for (const ElfFile::Symbol& symbol : atom.symbols) {
      if (is_twin(symbol.name, index)) continue;
      fields.push_back(fmt::format("{} {} {} {} {} {}", label_of(symbol), symbol.type,
                                   symbol.binding, symbol.other, symbol.value,
                                   text ? 0 : symbol.size));
    }
    std::ranges::sort(fields);
    if (!starts_with_any(atom.section, {".text", ".data", ".bss", ".rodata", ".tbss", ".tdata",
                                        ".gcc_except_table"})) {
      fields.emplace_back(atom.section);
    }
    std::string bytes = text ? without_module_id(atom.bytes) : std::string(atom.bytes);
    if (!nodes_[index].named && nodes_[index].label.starts_with("_ZTS")) {
      bytes = without_digits(bytes);
    }
    append(fields, {atom.traits, bytes});
    const bool registers = registers_device_code(atom);
    for (const HostReference& reference : atom.references) {
      fields.push_back(fmt::format("{} {} {} {}", reference.offset, reference.type,
                                   reference.addend, target_of(reference)));
      if (!reference.atom) continue;
      Node& target = nodes_[*reference.atom];
      (registers ? target.registered : target.used) = true;
    }
    nodes_[index].digest = sha256_parts(fields);
  }

  // Unnamed atoms are numbered as they are met, which also ends cycles.
  std::string spell(size_t root) const {
    std::vector<size_t> order{root};
    std::map<size_t, size_t> numbers{{root, 0}};
    Sha256 hash;
    for (size_t i = 0; i < order.size(); ++i) {
      hash.update(nodes_[order[i]].digest);
      for (const HostReference& reference : atoms_[order[i]].references) {
        if (!is_spelled_out(reference)) continue;
        const auto [number, fresh] = numbers.try_emplace(*reference.atom, order.size());
        if (fresh) order.push_back(*reference.atom);
        hash.update(fmt::format("{},", number->second));
      }
    }
    return hash.finish();
  }

  // Whether it is an argument that tells one registration from another.
  bool is_argument(const HostReference& reference) const {
    // A page's address may be loaded far ahead of its use.
    if (arm_ && (reference.type == R_AARCH64_ADR_PREL_PG_HI21 ||
                 reference.type == R_AARCH64_ADR_GOT_PAGE)) {
      return false;
    }
    return reference.type != 0 &&
           !has_any(target_of(reference), {"__cudaFatCubinHandle", "__nv_fatbinhandle",
                                           "__nv_save_fatbinhandle", "__nv_dummy_param_ref"});
  }

  // The stub has a call for every device variable, used or not. So each call is a part of its own,
  // and the function's bytes count only where both sides make the same calls in the same order.
  void add_registrations(size_t index) {
    std::string calls;
    std::vector<const HostReference*> arguments;
    for (const HostReference& reference : atoms_[index].references) {
      if (is_argument(reference)) arguments.push_back(&reference);
      if (!reference.symbol.starts_with("__cudaRegister") || arguments.empty()) continue;
      calls += add_call(reference.symbol, std::exchange(arguments, {}));
    }
    calls += add_call("", arguments);
    code_.parts.insert({sha256(calls), {"function", nodes_[index].symbol, spell(index), true}});
  }

  std::string add_call(const std::string& callee,
                       const std::vector<const HostReference*>& arguments) {
    std::set<std::string> targets;
    std::string name = without_module_id(callee);
    Node* stand_in = nullptr;
    bool external = false;
    for (const HostReference* argument : arguments) {
      targets.insert(is_spelled_out(*argument) ? spell(*argument->atom) : target_of(*argument));
      if (argument->literal) name = without_module_id(*argument->literal);
      if (!argument->atom) continue;
      const HostAtom& atom = atoms_[*argument->atom];
      if (atom.symbols.empty()) {
        // Without optimisation, strings lie in a pool.
        if (!atom.bytes.empty()) name = without_module_id(atom.bytes);
        continue;
      }
      stand_in = &nodes_[*argument->atom];
      // A weak one is an inline variable, which any other unit that uses it defines too.
      external = atom.symbols[0].binding == STB_GLOBAL;
    }
    // Host code names a device variable by the address of its stand-in.
    const bool variable = has(callee, "Var") && stand_in != nullptr;
    const bool unused = variable && callee == "__cudaRegisterVar" && !stand_in->used && !external;
    if (unused) stand_in->optional = true;
    if (variable && !unused) code_.device_variables.insert(name);
    std::string content = join({targets.begin(), targets.end()}, "\n");
    if (!content.empty()) {
      code_.parts.insert({"registration " + name, {"registration of", name, content, unused}});
    }
    return content;
  }

  std::vector<HostAtom> atoms_;
  std::vector<Node> nodes_;
  bool arm_;
  HostCode code_;
};

}  // namespace

HostCode read_host_code(const ElfFile& object) { return Speller(object).read(); }

}  // namespace km
