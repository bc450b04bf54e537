// A folder of PEP 503 indexes, one for each variant. Files are written before the pages that link
// them, and each whole or not at all.
#pragma once

#include "publish/github.hpp"

namespace km {

class StaticIndex : public Destination {
 public:
  // `github` holds the files; if it is null, they are copied into the folder.
  StaticIndex(const Shipment& shipment, IndexSettings settings, const GitHub* github, bool clobber)
      : shipment_(shipment), settings_(std::move(settings)), github_(github), clobber_(clobber) {}

  void check() override;
  void sign_in() override;
  void plan(bool online) override;
  void send() override;

 private:
  struct Write {
    fs::path path;
    const DistFile* file = nullptr;  // else `text`
    std::string text;
    bool is_page = false;
  };

  void make_plan();
  void check_size() const;
  void plan_project(const std::string& root, const DistFiles& files, Place& place);
  void plan_records(const fs::path& folder, const DistFiles& files, Place& place,
                    const std::function<bool(const std::string&, const std::string&)>& is_listed);
  void plan_text(const fs::path& path, const std::string& text, bool is_page, Place& place);

  const Shipment& shipment_;
  IndexSettings settings_;
  const GitHub* github_;
  bool clobber_;
  std::map<std::string, DistFiles> roots_;
  std::vector<Write> writes_;
};

}  // namespace km
