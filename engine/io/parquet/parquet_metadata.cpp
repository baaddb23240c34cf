#include "engine/io/parquet/parquet_metadata.hpp"

#include "engine/io/parquet/thrift.hpp"

namespace gpuferry::detail {
namespace {

struct SchemaNode {
  ParquetLeaf leaf;
  bool has_type = false;
  std::int64_t children = 0;
};

/// Its levels count the node alone.
SchemaNode read_schema_node(ThriftReader& reader) {
  constexpr std::int64_t optional = 1;
  constexpr std::int64_t repeated = 2;
  SchemaNode node;
  reader.read_struct([&](int field) {
    if (field == 1) {
      node.leaf.type = reader.enumerator<PhysicalType>();
      node.has_type = true;
    } else if (field == 2) {
      node.leaf.length = reader.integer();
    } else if (field == 3) {
      const std::int64_t repetition = reader.integer();
      node.leaf.is_optional = repetition == optional;
      node.leaf.max_repetition = repetition == repeated ? 1 : 0;
      node.leaf.max_definition = repetition == optional || repetition == repeated ? 1 : 0;
    } else if (field == 5) {
      node.children = reader.integer();
    }
  });
  return node;
}

/// The nodes come depth first, and each says how many children it has.
void read_leaves(ThriftReader& reader, std::vector<ParquetLeaf>& leaves) {
  std::vector<SchemaNode> path;
  reader.read_list([&] {
    SchemaNode node = read_schema_node(reader);
    if (path.empty()) {
      path.push_back({.leaf = {}, .children = node.children});
      return;
    }
    while (path.size() > 1 && path.back().children <= 0) {
      path.pop_back();
    }
    if (path.back().children <= 0) {
      return;
    }
    --path.back().children;
    node.leaf.max_definition += path.back().leaf.max_definition;
    node.leaf.max_repetition += path.back().leaf.max_repetition;
    if (node.children == 0 && node.has_type) {
      leaves.push_back(node.leaf);
    } else {
      path.push_back(node);
    }
  });
}

void read_column_metadata(ThriftReader& reader, ColumnChunk& chunk) {
  std::int64_t dictionary_offset = 0;
  reader.read_struct([&](int field) {
    if (field == 4) {
      chunk.codec = reader.enumerator<Codec>();
    } else if (field == 5) {
      chunk.values = reader.integer();
    } else if (field == 6) {
      chunk.bytes = reader.integer();
    } else if (field == 7) {
      chunk.stored_bytes = reader.integer();
    } else if (field == 9) {
      chunk.offset = reader.integer();
    } else if (field == 11) {
      dictionary_offset = reader.integer();
    } else if (field == 12) {
      reader.read_struct([&](int statistic) {
        if (statistic == 3) {
          chunk.nulls = reader.integer();
        }
      });
    }
  });
  // Some writers give an offset of zero for no dictionary.
  if (dictionary_offset > 0 && dictionary_offset < chunk.offset) {
    chunk.offset = dictionary_offset;
  }
}

ColumnChunk read_column_chunk(ThriftReader& reader) {
  ColumnChunk chunk;
  bool is_encrypted = false;
  reader.read_struct([&](int field) {
    if (field == 3) {
      read_column_metadata(reader, chunk);
    }
    is_encrypted = is_encrypted || field == 8;
  });
  chunk.codec = is_encrypted ? Codec::other : chunk.codec;
  return chunk;
}

void read_row_group(ThriftReader& reader, FileMetadata& file) {
  RowGroup group;
  reader.read_struct([&](int field) {
    if (field == 1) {
      reader.read_list([&] { file.chunks.push_back(read_column_chunk(reader)); });
    } else if (field == 2) {
      group.bytes = reader.integer();
    } else if (field == 3) {
      group.rows = reader.integer();
    }
  });
  file.groups.push_back(group);
}

}  // namespace

std::optional<FileMetadata> read_file_metadata(std::string_view footer) {
  ThriftReader reader(footer);
  FileMetadata file;
  reader.read_struct([&](int field) {
    const std::size_t start = reader.position();
    if (field == 2) {
      read_leaves(reader, file.leaves);
      file.chunks.reserve(file.leaves.size());
      file.schema += footer.substr(start, reader.position() - start);
    } else if (field == 4) {
      reader.read_list([&] {
        read_row_group(reader, file);
        if (file.chunks.size() != file.groups.size() * file.leaves.size()) {
          reader.fail();
        }
      });
    } else if (field != 3) {
      file.schema += reader.skip();
    }
  });
  if (reader.has_failed() || file.chunks.size() != file.groups.size() * file.leaves.size()) {
    return std::nullopt;
  }
  // Later versions call themselves parquet-cpp-arrow.
  if (file.schema.find("parquet-cpp version ") != std::string::npos) {
    for (ColumnChunk& chunk : file.chunks) {
      chunk.may_hide_compression = chunk.codec != Codec::none;
    }
  }
  return file;
}

}  // namespace gpuferry::detail
